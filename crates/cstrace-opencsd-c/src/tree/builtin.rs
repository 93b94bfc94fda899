//! The decoder of a protocol that the engine knows.

use std::sync::Arc;

use cstrace_decode::etm4::Damage;
use cstrace_decode::{Checks, Config, ImageId, Input, Parsed, Range};
use cstrace_opencsd::channel::{self, Channel, ChannelStats, Listener};
use cstrace_opencsd::element::{Element, RangeFields, Record, Unsync};
use cstrace_opencsd::packet::{self, Latest};

use super::held::Held;
use super::{Cache, Decoder, Hooks, Indexes};
use crate::codes::{Op, Response, Severity, Status};
use crate::ffi::Opaque;
use crate::log::Report;
use crate::memory::Code;

/// The flags of `ocsd_dt_create_decoder`.
mod flag {
    pub const FULL_DECODER: u32 = 0x2;
    pub const HIDE_BAD_FROM_SINK: u32 = 0x10;
    pub const HIDE_BAD_FROM_MONITOR: u32 = 0x20;
    pub const FAIL_ON_BAD: u32 = 0x40;
    pub const RESYNC_ON_BAD: u32 = 0x80;
    pub const BAD_IS_ERROR: u32 = 0x100;
    pub const HALT_ON_BAD: u32 = 0x200;
    pub const CHECK_DIRECT_BRANCHES: u32 = 0x400;
    pub const CHECK_ALL_BRANCHES: u32 = 0x800;
    pub const CHECK_ADDRESSES: u32 = 0x1000;
    pub const SPLIT_SOURCE_RANGES: u32 = 0x1_0000;
    pub const CHECK_OPCODES: u32 = 0x2_0000;
}

pub struct Builtin {
    channel: Channel,
    output: Output,
}

/// Hands a channel's results to the client.
struct Output {
    id: u8,
    flags: u32,
    hooks: Hooks,
    /// The worst since the tree last called.
    response: Response,
    record: Record,
    /// What the client has yet to see.
    held: Held,
    packet: Latest,
    indexes: Indexes,
    /// The index of the first byte since a reset, where a long search for sync began.
    first_index: Option<u32>,
    /// Whether a bad packet has been logged since sync was last lost.
    saw_bad_packet: bool,
    code: Arc<Code>,
}

impl Builtin {
    pub fn new(config: &Config, id: u8, flags: u32, hooks: Hooks, code: Arc<Code>) -> Self {
        let has = |flag| flags & flag != 0;
        let checks = Checks {
            direct_branches: has(flag::CHECK_DIRECT_BRANCHES | flag::CHECK_ALL_BRANCHES),
            indirect_branches: has(flag::CHECK_ALL_BRANCHES),
            opcodes: has(flag::CHECK_OPCODES),
            addresses: has(flag::CHECK_ADDRESSES),
        };
        let policy = channel::policy(checks, has(flag::SPLIT_SOURCE_RANGES));
        let channel = Channel::new(config, has(flag::FULL_DECODER).then_some(policy), Unsync::Init);
        let output = Output {
            id,
            flags,
            hooks,
            response: Response::CONTINUE,
            record: Record::default(),
            held: Held::new(),
            packet: Latest::new(config),
            indexes: Indexes::default(),
            first_index: None,
            saw_bad_packet: false,
            code,
        };
        Self { channel, output }
    }
}

impl Decoder for Builtin {
    fn indexes(&mut self) -> &mut Indexes {
        &mut self.output.indexes
    }

    fn take(&mut self, mut input: Input<'_>, cache: &mut Cache) -> (usize, Response) {
        let (output, offered) = (&mut self.output, input.bytes.len());
        if offered != 0 {
            output.first_index.get_or_insert(output.indexes.get(input.offset));
        }
        output.send_held(Response::CONTINUE);
        cache.memory.trace_id = output.id;
        self.channel.push(&mut input, cache, output);
        (offered - input.bytes.len(), output.response)
    }

    #[inline(always)]
    fn flush(&mut self, index: u32) -> Response {
        let output = &mut self.output;
        if output.hooks.sink.is_some() {
            return output.flush_with_sink(index);
        }
        match output.send_held_range().unwrap_or(Response::CONTINUE) {
            answer if answer.stops() => answer,
            answer => output.send_held(answer),
        }
    }

    fn operate(&mut self, op: Op, index: u32, cache: &mut Cache) -> Response {
        let output = &mut self.output;
        output.response = Response::CONTINUE;
        if op == Op::END {
            cache.memory.trace_id = output.id;
            self.channel.finish(cache, output);
        } else if op == Op::RESET {
            self.channel.reset();
            output.held.clear();
        }
        output.response.worsen(output.hooks.sink_op(op, index));
        if op != Op::FLUSH {
            (output.packet, output.first_index) = (Latest::new(self.channel.config()), None);
            output.hooks.monitor_op(op, index);
        }
        output.response
    }

    fn rewire(&mut self, change: &dyn Fn(&mut Hooks)) {
        change(&mut self.output.hooks);
    }

    fn stats(&mut self) -> Option<&mut ChannelStats> {
        Some(&mut self.channel.stats)
    }
}

impl Output {
    fn has(&self, flag: u32) -> bool {
        self.flags & flag != 0
    }

    fn index(&self, offset: u64) -> u32 {
        let first = self.first_index.filter(|_| self.indexes.has_forgotten(offset));
        first.unwrap_or(self.indexes.get(offset))
    }

    /// Sends the next that is held, if it is a range.
    #[inline(always)]
    fn send_held_range(&mut self) -> Option<Response> {
        let &(offset, ref range) = self.held.pop_range()?;
        self.record.generic.set_range(range);
        Some(self.call(self.indexes.get(offset.into())))
    }

    /// Sends what is held until the client says wait.
    #[cold]
    fn send_held(&mut self, so_far: Response) -> Response {
        self.response = so_far;
        while !self.is_waiting() {
            if let Some(answer) = self.send_held_range() {
                self.response.worsen(answer);
            } else if let Some((index, element, cycles)) = self.held.pop_other() {
                self.send(index, element, cycles);
            } else {
                self.held.clear();
                break;
            }
        }
        self.response
    }

    #[cold]
    fn flush_with_sink(&mut self, index: u32) -> Response {
        self.send_held(self.hooks.sink_op(Op::FLUSH, index))
    }

    /// For the rest of the packet in which the client said wait.
    #[cold]
    fn hold(&mut self, offset: u64, range: RangeFields) {
        self.held.push_range(offset, range);
    }

    #[inline(never)]
    fn send(&mut self, index: u32, element: Element, cycles: Option<u32>) {
        let before = self.record.generic.context;
        self.record.set(element, cycles);
        if self.record.generic.data_bits() != 0 {
            let address = std::ptr::from_ref(&self.record.data).expose_provenance();
            self.record.generic.set_data_address(address);
        }
        self.report_failed_check(index, element);
        self.send_record(index);
        // A callback can answer differently even when the context is only restated.
        if matches!(element, Element::Context(..))
            && (before != self.record.generic.context || self.code.has_callback())
        {
            self.code.doubt();
        }
    }

    #[inline(always)]
    fn call(&self, index: u32) -> Response {
        self.record.lend(|it| self.hooks.elements.call(index, self.id, Opaque::new(it)))
    }

    #[inline(always)]
    fn send_record(&mut self, index: u32) {
        let answer = self.call(index);
        if answer != Response::CONTINUE {
            self.response.worsen(answer);
        }
    }

    fn report_failed_check(&mut self, index: u32, element: Element) {
        let Element::NoSync(why) = element else { return };
        let status = match (why, std::mem::take(&mut self.saw_bad_packet)) {
            (Unsync::BadImage, _) => Status::BAD_IMAGE,
            (Unsync::BadPacket, false) if self.has(flag::CHECK_OPCODES) => Status::BAD_OPCODE,
            _ => return,
        };
        Report { index, id: self.id, ..Report::new(status, "") }.log();
    }

    fn report(&mut self, index: u32, damage: Damage) {
        self.saw_bad_packet = true;
        let is_fatal = self.has(flag::HALT_ON_BAD)
            || self.has(flag::FAIL_ON_BAD) && !self.has(flag::RESYNC_ON_BAD);
        let (severity, response) = match (is_fatal, self.has(flag::BAD_IS_ERROR)) {
            (true, _) => (Severity::ERROR, Response::INVALID_DATA),
            (false, true) => (Severity::ERROR, Response::ERRED),
            (false, false) if self.has(flag::FULL_DECODER) => (Severity::WARNING, Response::WARNED),
            (false, false) => (Severity::WARNING, Response::CONTINUE),
        };
        let is_payload = damage == Damage::BadPayload;
        let status = if is_payload { Status::BAD_SEQUENCE } else { Status::BAD_HEADER };
        Report { severity, index, id: self.id, ..Report::new(status, damage) }.log();
        self.response.worsen(response);
    }
}

impl Listener for Output {
    fn packet(&mut self, parsed: &Parsed) {
        let damage = packet::fault(&parsed.packet);
        if self.wants_every_packet() {
            self.packet.set(parsed);
            let (index, text) = (self.index(parsed.offset), self.packet.text(parsed));
            if damage.is_none() || !self.has(flag::HIDE_BAD_FROM_MONITOR) {
                self.packet.lend(|it| {
                    self.hooks.monitor_packet(index, Opaque::new(it), parsed.bytes(), &text)
                });
            }
            if damage.is_none() || !self.has(flag::HIDE_BAD_FROM_SINK) {
                let answer =
                    self.packet.lend(|it| self.hooks.sink_packet(index, Opaque::new(it), &text));
                self.response.worsen(answer);
            }
        }
        damage.into_iter().for_each(|damage| self.report(self.index(parsed.offset), damage));
    }

    fn counted_element(&mut self, offset: u64, element: Element, cycles: Option<u32>) {
        if self.is_waiting() {
            self.held.push((self.index(offset), element, cycles));
        } else {
            self.send(self.index(offset), element, cycles);
        }
    }

    #[inline(always)]
    fn range(&mut self, offset: u64, range: &Range) {
        let range = RangeFields::new(range, true);
        if self.is_waiting() {
            self.hold(offset, range);
        } else {
            self.record.generic.set_range(&range);
            self.send_record(self.indexes.get(offset));
        }
    }

    #[inline(always)]
    fn range_ahead(&mut self, offset: u64, range: &Range) {
        self.held.push_range(offset, RangeFields::new(range, true));
    }

    fn wants_every_packet(&self) -> bool {
        self.hooks.sink.is_some() || self.hooks.monitor.is_some()
    }

    #[inline(always)]
    fn is_waiting(&self) -> bool {
        self.response.stops()
    }

    #[inline(always)]
    fn has_room_ahead(&self) -> bool {
        self.held.has_room()
    }

    #[inline(always)]
    fn trusts(&self, image: Option<ImageId>) -> bool {
        self.code.trusts(image)
    }
}
