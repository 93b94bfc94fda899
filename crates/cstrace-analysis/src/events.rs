//! Events as plain names and values, for scripts.

use cstrace_decode::isa::{Class, Isa};
use cstrace_decode::{
    Counters, Event, ImageId, Origin, Outcome, Sample, Security, Transaction, Vector,
};
use serde_json::{Value, json};

use crate::counts::EdgeKind;

/// Every name that [`kind`] gives.
pub const KINDS: [&str; 24] = [
    "range",
    "context",
    "exception",
    "exception-return",
    "trace-on",
    "trace-end",
    "gap",
    "gap-end",
    "timestamp",
    "timestamp-marker",
    "cycles",
    "numbered",
    "trigger",
    "transaction",
    "trcit",
    "data",
    "data-suppressed",
    "message",
    "sample",
    "handler",
    "watchpoint",
    "counter",
    "local-timestamp",
    "other",
];

/// The index in [`KINDS`] of what `event` is.
#[inline]
pub fn kind(event: &Event) -> usize {
    match event {
        Event::Range(_) => 0,
        Event::Context { .. } => 1,
        Event::Exception(_) => 2,
        Event::ExceptionReturn => 3,
        Event::TraceOn => 4,
        Event::TraceEnd => 5,
        Event::Gap(_) => 6,
        Event::GapEnd { .. } => 7,
        Event::Timestamp { .. } => 8,
        Event::TimestampMarker => 9,
        Event::CycleCount(_) => 10,
        Event::Numbered(_) => 11,
        Event::Trigger => 12,
        Event::Transaction(_) => 13,
        Event::Instrumentation { .. } => 14,
        Event::Transfer(_) => 15,
        Event::TransfersSuppressed => 16,
        Event::Message(_) => 17,
        Event::Sample(_) => 18,
        Event::Handler { .. } => 19,
        Event::Watchpoint(_) => 20,
        Event::CounterWrap(_) => 21,
        Event::LocalTimestamp { .. } => 22,
        _ => 23,
    }
}

/// The instruction that `event` is about, if that is in known code.
#[inline]
pub fn place(event: &Event) -> Option<(ImageId, u64)> {
    match *event {
        Event::Range(range) => range.image.zip(Some(range.start)),
        Event::Gap(gap) => gap.image.zip(gap.address),
        Event::Sample(Sample::At { address, image }) => image.zip(Some(address)),
        Event::Watchpoint(hit) => hit.image.zip(hit.pc.map(|pc| pc.value.into())),
        _ => None,
    }
}

/// All that `event` says, as an object of numbers, texts, truths and nulls.
pub fn fields(event: &Event) -> Value {
    match *event {
        Event::Range(range) => json!({
            "start": range.start, "end": range.end, "instructions": range.instructions,
            "isa": isa_name(range.isa), "kind": class_name(range.last.class),
            "taken": range.outcome == Outcome::Taken, "level": range.context.level,
        }),
        Event::Context { context, isa } => json!({
            "level": context.level, "security": security_name(context.security),
            "isa": isa_name(isa), "context_id": context.context_id, "vmid": context.vmid,
        }),
        Event::Exception(exception) => json!({
            "name": exception.vector.to_string(), "number": exception.number,
            "return_address": exception.return_address, "target": exception.target,
        }),
        Event::Gap(gap) => json!({ "cause": gap.cause.name(), "address": gap.address }),
        Event::GapEnd { gap, bytes } => json!({ "cause": gap.cause.name(), "bytes": bytes }),
        Event::Timestamp { time, cycles } => json!({ "ticks": time, "cycles": cycles }),
        Event::CycleCount(cycles) => json!({ "cycles": cycles }),
        Event::Numbered(events) => json!({ "events": events }),
        Event::Transaction(step) => json!({ "step": step_name(step) }),
        Event::Instrumentation { level, value } => json!({ "level": level, "value": value }),
        Event::Transfer(it) => json!({
            "instruction": it.instruction, "direction": it.direction.map(|it| it.name()),
            "size": it.size, "address": it.address, "value": it.value,
            "big_endian": it.big_endian, "failed": it.failed, "out_of_order": it.out_of_order,
        }),
        Event::Message(it) => {
            let (master, port) = match it.origin {
                Origin::Port(port) => (None, port.into()),
                Origin::Channel { master, channel } => (Some(master), channel),
            };
            json!({
                "master": master, "port": port, "data": it.data, "bits": it.bits, "marked": it.marked,
            })
        }
        Event::Sample(Sample::At { address, .. }) => json!({ "state": "running", "pc": address }),
        Event::Sample(Sample::Asleep) => json!({ "state": "asleep", "pc": null }),
        Event::Sample(Sample::Prohibited) => json!({ "state": "prohibited", "pc": null }),
        Event::Handler { vector, step } => {
            let number = if let Vector::M(number) = vector { Some(number) } else { None };
            json!({ "name": vector.to_string(), "number": number, "step": step.to_string() })
        }
        Event::Watchpoint(hit) => json!({
            "comparator": hit.comparator, "pc": hit.pc.map(|it| it.value),
            "pc_size": hit.pc.map(|it| it.size), "address": hit.address.map(|it| it.value),
            "address_size": hit.address.map(|it| it.size), "value": hit.value.map(|it| it.value),
            "size": hit.value.map(|it| it.size), "is_write": hit.value.map(|_| hit.is_write),
        }),
        Event::CounterWrap(Counters::Dwt(bits)) => json!({ "unit": "DWT", "wrapped": bits }),
        Event::CounterWrap(Counters::Pmu(bits)) => json!({ "unit": "PMU", "wrapped": bits }),
        Event::LocalTimestamp { cycles, delay } => {
            json!({ "cycles": cycles, "delayed": delay.packet || delay.timestamp })
        }
        Event::Frequency(hertz) => json!({ "hertz": hertz }),
        Event::Custom { kind, value } => json!({ "kind": kind, "value": value }),
        _ => json!({}),
    }
}

pub(crate) fn isa_name(isa: Isa) -> &'static str {
    match isa {
        Isa::A64 => "A64",
        Isa::A32 => "A32",
        Isa::T32 => "T32",
    }
}

pub(crate) fn class_name(class: Class) -> &'static str {
    match class {
        Class::Isb => "isb",
        Class::DataBarrier => "barrier",
        Class::Wait => "wait",
        Class::TransactionStart => "tstart",
        Class::SupervisorCall => "svc",
        Class::Undefined => "undefined",
        Class::Ordinary
        | Class::Jump
        | Class::Call
        | Class::IndirectJump
        | Class::IndirectCall
        | Class::Return
        | Class::ExceptionReturn => EdgeKind::of(class).map_or("ordinary", EdgeKind::name),
    }
}

fn security_name(security: Security) -> &'static str {
    match security {
        Security::Secure => "secure",
        Security::NonSecure => "non-secure",
        Security::Realm => "realm",
        Security::Root => "root",
    }
}

fn step_name(step: Transaction) -> &'static str {
    match step {
        Transaction::Ongoing => "ongoing",
        Transaction::Start => "start",
        Transaction::Commit => "commit",
        Transaction::Fail => "fail",
    }
}

// All that have a name above, each at the index that it casts to.
pub(crate) const ISAS: [Isa; 3] = [Isa::A64, Isa::A32, Isa::T32];
pub(crate) const CLASSES: [Class; 13] = [
    Class::Ordinary,
    Class::Jump,
    Class::Call,
    Class::IndirectJump,
    Class::IndirectCall,
    Class::Return,
    Class::ExceptionReturn,
    Class::Isb,
    Class::DataBarrier,
    Class::Wait,
    Class::TransactionStart,
    Class::SupervisorCall,
    Class::Undefined,
];

#[test]
fn a_cast_is_the_index_of_its_name() {
    assert!(ISAS.iter().enumerate().all(|(at, &isa)| isa as usize == at));
    assert!(CLASSES.iter().enumerate().all(|(at, &class)| class as usize == at));
}

#[test]
fn a_return_to_thread_mode_has_that_name() {
    let event = Event::Handler { vector: Vector::M(0), step: cstrace_decode::HandlerStep::Resumed };
    assert_eq!(fields(&event)["name"], "Thread");
}
