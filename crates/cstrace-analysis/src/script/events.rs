//! The events, other than execution, that get a line of their own.
//!
//! To print another kind, add an arm to [`describe`]. Both the text and the JSON come from it.

use std::fmt::{self, Write};

use cstrace_decode::Event;
use serde_json::Value;

/// The names and values of some members of a JSON object.
pub(super) type Members = Vec<(&'static str, Value)>;

/// The line of one event.
pub(super) struct Description {
    /// What the `event` field says.
    pub name: &'static str,
    /// The rest of a line of text.
    pub text: String,
    /// The other members of a JSON line.
    pub members: Members,
}

impl Description {
    /// Adds what `more` says to the end of the line.
    pub fn append(&mut self, more: &Self) {
        if !more.text.is_empty() {
            self.text.extend([" ", &more.text]);
        }
        self.members.extend_from_slice(&more.members);
    }
}

/// Which half of a [`Description`] is printed. Making the other would take as long again.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Form {
    Text,
    Json,
}

impl Form {
    pub fn of(
        self,
        name: &'static str,
        text: impl FnOnce(&mut String) -> fmt::Result,
        members: impl FnOnce() -> Members,
    ) -> Description {
        /// Most lines are no longer, with their timestamp.
        const LINE: usize = 80;
        let mut description = Description { name, text: String::new(), members: Vec::new() };
        if self == Self::Json {
            description.members = members();
        } else {
            description.text.reserve(LINE);
            text(&mut description.text).expect("a string takes any text");
        }
        description
    }
}

/// `None` for an event that has no line.
pub(super) fn describe(event: &Event, form: Form) -> Option<Description> {
    Some(match *event {
        Event::Gap(gap) => form.of(
            "gap",
            |text| write!(text, "{gap}"),
            || vec![("cause", gap.cause.name().into()), ("address", hex(gap.address))],
        ),
        Event::Transfer(it) => form.of("data", |text| write!(text, "{it}"), || members_of(&it)),
        Event::TransfersSuppressed => {
            form.of("data", |text| write!(text, "suppressed"), || vec![("suppressed", true.into())])
        }
        Event::Instrumentation { level, value } => form.of(
            "trcit",
            |text| write!(text, "EL{level} {value:#x}"),
            || vec![("level", level.into()), ("value", hex(Some(value)))],
        ),
        _ => return None,
    })
}

pub(super) fn hex(number: Option<u64>) -> Value {
    number.map(|number| format!("{number:#x}")).into()
}

fn members_of(transfer: &cstrace_decode::Transfer) -> Members {
    vec![
        ("instruction", hex(transfer.instruction)),
        ("direction", transfer.direction.map(|direction| direction.name()).into()),
        ("size", transfer.size.into()),
        ("address", hex(transfer.address)),
        ("value", hex(transfer.value.map(u64::from))),
        ("big_endian", transfer.big_endian.into()),
        ("failed", transfer.failed.into()),
        ("out_of_order", transfer.out_of_order.into()),
    ]
}
