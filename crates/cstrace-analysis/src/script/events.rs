//! The events, other than execution, that get a line of their own.
//!
//! To print another kind, add an arm to [`describe`]. Both the text and the JSON come from it.

use cstrace_decode::Event;
use serde_json::{Map, Value, json};

/// The line of one event.
pub(super) struct Description {
    /// What the `event` field says.
    pub name: &'static str,
    /// The rest of a line of text.
    pub text: String,
    /// The other members of a JSON line.
    pub members: Map<String, Value>,
}

impl Description {
    /// `members` is an object.
    pub fn new(name: &'static str, text: String, members: Value) -> Self {
        let members = if let Value::Object(members) = members { members } else { Map::new() };
        Self { name, text, members }
    }
}

/// `None` for an event that has no line.
pub(super) fn describe(event: &Event) -> Option<Description> {
    let (name, text, members) = match *event {
        Event::Gap(gap) => {
            let address = gap.address.map(|address| format!("{address:#x}"));
            ("gap", gap.to_string(), json!({ "cause": gap.cause.name(), "address": address }))
        }
        Event::Transfer(transfer) => ("data", transfer.to_string(), transfer_members(&transfer)),
        Event::TransfersSuppressed => {
            ("data", "suppressed".to_owned(), json!({ "suppressed": true }))
        }
        Event::Instrumentation { level, value } => {
            let value = format!("{value:#x}");
            ("trcit", format!("EL{level} {value}"), json!({ "level": level, "value": value }))
        }
        _ => return None,
    };
    Some(Description::new(name, text, members))
}

fn transfer_members(transfer: &cstrace_decode::Transfer) -> Value {
    let hex = |number: Option<u64>| number.map(|number| format!("{number:#x}"));
    json!({
        "instruction": hex(transfer.instruction),
        "direction": transfer.direction.map(|direction| direction.name()),
        "size": transfer.size,
        "address": hex(transfer.address),
        "value": hex(transfer.value.map(u64::from)),
        "big_endian": transfer.big_endian,
        "failed": transfer.failed,
        "out_of_order": transfer.out_of_order,
    })
}
