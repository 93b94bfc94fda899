//! One JSON object a line. Addresses are strings, since many readers have only 53-bit numbers.

use cstrace_capture::{SideBand, SideBandKind, Stream};
use cstrace_decode::isa::Isa;
use serde_json::{Map, Value, json};

use super::batch::Style;
use super::describe::Described;
use super::events::Description;
use super::put::{Pieces, Put, hex_bytes};
use super::{Field, Fields, Setting};
use crate::ordered::{Entry, Origin, Timebase};
use crate::printable;
use crate::samples::{Branch, Flags, Kind, Place, Sample};

pub(super) struct Json<'s, 'a> {
    setting: &'s Setting<'a>,
    fields: Fields,
    /// The object for each place. Those of samples' own instructions have an instruction set.
    pieces: Pieces<(Place, Option<Isa>)>,
    stream: Option<Stream>,
    /// The members that depend on the origin alone.
    who: Vec<u8>,
}

impl<'s, 'a> Json<'s, 'a> {
    pub fn new(setting: &'s Setting<'a>) -> Self {
        let fields = setting.options.fields;
        Self { setting, fields, pieces: Pieces::default(), stream: None, who: Vec::new() }
    }

    fn put_place(&mut self, place: Place, isa: Option<Isa>, out: &mut Vec<u8>) {
        let (setting, stream) = (self.setting, self.stream);
        out.extend_from_slice(self.pieces.get((place, isa), |out| {
            let stream = stream.expect("a batch starts with an origin");
            let described = Described::new(&setting.symbols, stream, place);
            let object = (place != Place::NOWHERE).then(|| object(setting, &described, isa));
            put_value(&object.into(), out);
        }));
    }

    fn put_head(&self, event: &str, time: u64, is_measured: bool, out: &mut Vec<u8>) {
        out.text("{\"event\":\"").text(event).text("\"").extend_from_slice(&self.who);
        let key = match self.setting.timebase {
            Timebase::None => return,
            Timebase::Ticks => ",\"ticks\":",
            Timebase::Nanoseconds(_) => ",\"time\":",
        };
        if self.fields.has_any([Field::Time, Field::Timing]) {
            out.text(key).decimal(time);
            out.text(",\"timing\":\"").text(self.setting.timing(is_measured)).text("\"");
        }
    }
}

impl<'a> Style<'a> for Json<'_, 'a> {
    fn origin(&mut self, origin: &Origin<'a>, _: Place) {
        self.stream = Some(origin.stream);
        self.who.clear();
        if self.fields.has(Field::Comm) {
            put_value(&self.setting.name(origin).into(), self.who.text(",\"comm\":"));
        }
        for (field, key, id) in [
            (Field::Pid, ",\"pid\":", origin.thread.and_then(|thread| thread.pid)),
            (Field::Tid, ",\"tid\":", origin.thread.map(|thread| thread.tid)),
            (Field::Cpu, ",\"cpu\":", origin.cpu),
        ] {
            if let Some(id) = id.filter(|_| self.fields.has(field)) {
                self.who.text(key).decimal(id.into());
            }
        }
    }

    fn sample(
        &mut self,
        sample: &Sample,
        branches: &[Branch],
        callers: &[Place],
        out: &mut Vec<u8>,
    ) {
        self.put_head(sample.kind.name(), sample.time, sample.is_measured, out);
        if self.fields.has(Field::Period) {
            out.text(",\"period\":").decimal(sample.period);
        }
        if self.fields.has(Field::Flags) && sample.flags != Flags::None {
            out.text(",\"flags\":\"").text(sample.flags.name()).text("\"");
        }
        if self.fields.has(Field::CallIndent) {
            out.text(",\"depth\":").decimal(sample.depth.into());
        }
        if self.fields.has_any([Field::Cycles, Field::Ipc]) && sample.counts.cycles != 0 {
            out.text(",\"cycles\":").decimal(sample.counts.cycles);
            out.text(",\"instructions\":").decimal(sample.counts.instructions);
        }
        if self.fields.has(Field::Ip) {
            self.put_place(sample.ip, Some(sample.isa), out.text(",\"ip\":"));
        }
        if sample.kind == Kind::Branch && self.fields.has_target() {
            self.put_place(sample.target, None, out.text(",\"addr\":"));
        }
        if sample.kind == Kind::Instructions && self.setting.options.itrace.last_branches != 0 {
            put_array(branches, out.text(",\"brstack\":"), |branch, out| {
                self.put_place(branch.from, None, out.text("{\"from\":"));
                self.put_place(branch.to, None, out.text(",\"to\":"));
                out.text(",\"cycles\":").decimal(branch.cycles).text("}");
            });
        }
        if sample.kind == Kind::Instructions && self.setting.shows_chains() {
            put_array(callers, out.text(",\"callers\":"), |&at, out| self.put_place(at, None, out));
        }
        out.text("}\n");
    }

    fn event(&mut self, entry: &Entry, description: &Description, out: &mut Vec<u8>) {
        self.put_head(description.name, entry.time, entry.is_measured, out);
        for (key, value) in &description.members {
            put_value(value, out.text(",\"").text(key).text("\":"));
        }
        out.text("}\n");
    }

    fn side_band(&mut self, record: &SideBand, _: &str, out: &mut Vec<u8>) {
        let mut line = match &record.kind {
            SideBandKind::Mmap(mmap) => json!({
                "event": "mmap", "pid": mmap.pid.cast_signed(), "tid": mmap.tid.cast_signed(),
                "start": hex(mmap.start), "len": mmap.len, "offset": hex(mmap.offset),
                "dso": mmap.name, "code": mmap.is_code,
            }),
            SideBandKind::Comm { pid, tid, name, is_exec } => {
                json!({ "event": "comm", "pid": pid, "tid": tid, "comm": name, "exec": is_exec })
            }
            kind @ (SideBandKind::Fork(task) | SideBandKind::Exit(task)) => json!({
                "event": if matches!(kind, SideBandKind::Fork(_)) { "fork" } else { "exit" },
                "pid": task.pid, "tid": task.tid, "ppid": task.parent_pid, "ptid": task.parent_tid,
            }),
        };
        line["time"] = record.sample.time.into();
        put_value(&line, out);
        out.text("\n");
    }
}

fn hex(value: u64) -> String {
    format!("{value:#x}")
}

fn put_array<T>(items: &[T], out: &mut Vec<u8>, mut put: impl FnMut(&T, &mut Vec<u8>)) {
    out.text("[");
    for (index, item) in items.iter().enumerate() {
        put(item, out.text(if index == 0 { "" } else { "," }));
    }
    out.text("]");
}

/// Also escapes the characters that JSON allows and a terminal would act on.
fn put_value(value: &Value, out: &mut Vec<u8>) {
    let start = out.len();
    serde_json::to_writer(&mut *out, value).expect("a vector takes any value");
    if out[start..].iter().all(|byte| matches!(byte, b' '..=b'~')) {
        return;
    }
    for character in String::from_utf8_lossy(&out.split_off(start)).chars() {
        let mut bytes = [0; 4];
        let text = &*character.encode_utf8(&mut bytes);
        if matches!(character, ' '..='~') || printable(text) == text {
            out.text(text);
        } else {
            out.format(format_args!("\\u{:04x}", u32::from(character)));
        }
    }
}

fn object(
    setting: &Setting<'_>,
    place: &Described<'_, '_>,
    isa: Option<Isa>,
) -> Map<String, Value> {
    let mut members = Map::from_iter([("address".to_owned(), hex(place.address()).into())]);
    let mut add = |field: Field, value: &dyn Fn() -> Option<Value>| {
        let value = setting.options.fields.has(field).then(value).flatten();
        members.extend(value.map(|value| (field.name().to_owned(), value)));
    };
    add(Field::Sym, &|| Some(place.function()?.0.into()));
    add(Field::SymOff, &|| Some(place.function()?.1.into()));
    add(Field::Dso, &|| Some(place.file()?.0.into()));
    add(Field::DsoOff, &|| Some(place.file()?.1.into()));
    add(Field::SrcLine, &|| {
        let frames = place.frames().into_iter().filter_map(|frame| {
            let line = frame.line?;
            Some(json!({ "function": frame.function, "file": *line.file, "line": line.number }))
        });
        Some(frames.collect())
    });
    if let Some(isa) = isa {
        add(Field::SrcCode, &|| Some(setting.sources.text(&place.line()?)?.into()));
        add(Field::InsnLen, &|| Some(place.instruction(isa).len().into()));
        add(Field::Insn, &|| Some(hex_bytes(&place.instruction(isa), " ").into()));
        add(Field::Disasm, &|| Some(place.disassembly(isa)?.into()));
    }
    members
}
