//! What was lost, grouped by cause, with what to do about it.

use std::collections::BTreeMap;
use std::mem::{Discriminant, discriminant};

use cstrace_capture::{Capture, FileId, Protocol, SourceId, Undecoded};
use cstrace_decode::{Cause, Event, Gap, ImageId, Sample};
use rustc_hash::FxHashMap;
use serde::Serialize;

use crate::credit::Contradictions;
use crate::firmware;

/// All gaps with one cause, in one file of code where that applies.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
pub struct Loss {
    /// The cause's stable name.
    pub cause: &'static str,
    /// How many gaps there are.
    pub count: u64,
    /// How much trace lay within them. Trace that was never stored has no size.
    pub bytes: u64,
    /// How many instructions the trace says ran in them.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub instructions: Option<u64>,
    /// The file of code at fault.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub file: Option<String>,
    /// How many of the gaps each source has.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub by_source: BTreeMap<String, u64>,
    /// The source of the first gap.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub source: Option<String>,
    /// The offset of the first gap in that source's stream.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub offset: Option<u64>,
    /// The address at fault in the first gap.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub address: Option<u64>,
    /// Whether these gaps show that `file` is not the code that ran, so that all its counts are
    /// wrong.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub discredits: bool,
    /// What it means, and what to do.
    pub advice: String,
}

#[derive(Clone, Copy, Debug, Default)]
struct Tally {
    count: u64,
    bytes: u64,
    instructions: Option<u64>,
    first: Option<(u64, Gap)>,
}

impl Tally {
    fn add(&mut self, later: Self) {
        self.count += later.count;
        self.bytes += later.bytes;
        self.instructions =
            self.instructions.into_iter().chain(later.instructions).reduce(|a, b| a + b);
        self.first = self.first.or(later.first);
    }
}

/// A kind of cause, and the image at fault.
type Kind = (Discriminant<Cause>, Option<ImageId>);

/// The gaps in a part of one stream.
#[derive(Debug, Default)]
pub struct Gaps {
    /// Each with its cause's name.
    tallies: FxHashMap<Kind, (&'static str, Tally)>,
    /// The latest gaps of one kind, which are not among those yet. Missing code gives millions.
    latest: Option<(Kind, &'static str, Tally)>,
    contradictions: Contradictions,
}

impl Gaps {
    /// Takes an [`Event::Gap`].
    #[inline(always)]
    pub fn begin(&mut self, offset: u64, gap: Gap) {
        self.contradictions.take(offset, gap);
        let tally = self.tally(gap);
        tally.count += 1;
        tally.first.get_or_insert((offset, gap));
        if let Cause::Elided { instructions: Some(instructions), .. } = gap.cause {
            *tally.instructions.get_or_insert(0) += u64::from(instructions);
        }
    }

    /// Takes an [`Event::GapEnd`].
    #[inline(always)]
    pub fn end(&mut self, gap: Gap, bytes: u64) {
        if bytes != 0 {
            self.tally(gap).bytes += bytes;
        }
    }

    /// Takes any event of `capture`.
    #[inline]
    pub(crate) fn take(&mut self, capture: &Capture, offset: u64, event: &Event) {
        match *event {
            Event::Gap(gap) => self.begin(offset, gap),
            Event::GapEnd { gap, bytes } => self.end(gap, bytes),
            Event::Sample(Sample::At { address, image: None }) if !capture.images().is_empty() => {
                self.stray_sample(offset, address);
            }
            _ => {}
        }
    }

    /// Adds the next gaps of the same stream.
    pub(crate) fn extend(&mut self, mut later: Self) {
        self.settle();
        later.settle();
        for (kind, (cause, tally)) in later.tallies {
            self.add(kind, cause, tally);
        }
        self.contradictions.extend(later.contradictions);
    }

    /// How much trace lay in the gaps that have ended.
    pub(crate) fn bytes(&self) -> u64 {
        let latest = self.latest.iter().map(|(.., tally)| tally);
        self.tallies.values().map(|(_, tally)| tally).chain(latest).map(|it| it.bytes).sum()
    }

    /// Takes a PC sample that lies in no image, in a capture that has images.
    #[cold]
    pub fn stray_sample(&mut self, offset: u64, address: u64) {
        self.begin(offset, Gap { address: Some(address), ..Cause::MissingCode.into() });
    }

    #[inline(always)]
    fn tally(&mut self, gap: Gap) -> &mut Tally {
        let kind = (discriminant(&gap.cause), gap.image);
        if self.latest.as_ref().is_some_and(|(latest, ..)| *latest != kind) {
            self.settle();
        }
        &mut self.latest.get_or_insert_with(|| (kind, gap.cause.name(), Tally::default())).2
    }

    #[inline(never)]
    fn settle(&mut self) {
        if let Some((kind, cause, tally)) = self.latest.take() {
            self.add(kind, cause, tally);
        }
    }

    #[inline(always)]
    fn add(&mut self, kind: Kind, cause: &'static str, later: Tally) {
        match self.tallies.get_mut(&kind) {
            Some((_, tally)) => tally.add(later),
            None => _ = self.tallies.insert(kind, (cause, later)),
        }
    }
}

/// The gaps of a whole capture.
#[derive(Debug, Default)]
pub struct Ledger {
    groups: BTreeMap<(&'static str, Option<FileId>), Group>,
    contradictions: Contradictions,
}

#[derive(Debug)]
struct Group {
    tally: Tally,
    first_source: SourceId,
    by_source: BTreeMap<SourceId, u64>,
}

impl Ledger {
    /// Adds the next gaps of `source`.
    pub fn add(&mut self, capture: &Capture, source: SourceId, mut gaps: Gaps) {
        gaps.settle();
        self.contradictions.extend(gaps.contradictions);
        // Two placements of one file become one group, whose first gap is the earlier.
        let mut gaps: Vec<_> = gaps.tallies.into_iter().collect();
        gaps.sort_by_key(|&((_, image), (_, tally))| {
            (tally.first.map(|(offset, _)| offset), image)
        });
        for ((_, image), (cause, tally)) in gaps {
            let file = image.map(|image| capture.locate(image, 0).0);
            let new =
                Group { tally: Tally::default(), first_source: source, by_source: BTreeMap::new() };
            let group = self.groups.entry((cause, file)).or_insert(new);
            group.tally.add(tally);
            *group.by_source.entry(source).or_default() += tally.count;
        }
    }

    /// Every loss, the largest first.
    pub fn into_losses(self, capture: &Capture, undecoded: &Undecoded) -> Vec<Loss> {
        let mut losses = outside_streams(capture, undecoded);
        let discredited = self.contradictions.discredited(capture);
        losses.extend(self.groups.into_iter().filter_map(|((cause, file), group)| {
            let Group { tally, first_source, by_source } = group;
            let name = |source| capture.source(source).name.clone();
            let (offset, gap) = tally.first?;
            let discredits = matches!(gap.cause, Cause::WrongImage | Cause::BadOpcode)
                && file.is_some_and(|file| discredited.contains(&file));
            Some(Loss {
                cause,
                count: tally.count,
                bytes: tally.bytes,
                instructions: tally.instructions,
                file: file.map(|file| capture.image(file).name().to_owned()),
                by_source: by_source
                    .into_iter()
                    .map(|(source, count)| (name(source), count))
                    .collect(),
                source: Some(name(first_source)),
                offset: Some(offset),
                address: gap.address,
                discredits,
                advice: firmware::advice(capture, first_source, gap)
                    .unwrap_or_else(|| advice(capture, gap.cause, file, discredits)),
            })
        }));
        losses.sort_by_key(|loss| std::cmp::Reverse(loss.bytes));
        losses
    }
}

/// Trace that reached no decoder.
fn outside_streams(capture: &Capture, undecoded: &Undecoded) -> Vec<Loss> {
    let loss = |cause, bytes, advice| Loss { cause, count: 1, bytes, advice, ..Loss::default() };
    let mut losses = Vec::new();
    if undecoded.without_id != 0 {
        let advice =
            "These bytes come before the first trace ID, as is usual in a buffer that wrapped.";
        losses.push(loss("no-trace-id", undecoded.without_id, advice.to_owned()));
    }
    let unsaved = capture.buffers().iter().map(|buffer| buffer.unsaved).filter(|&bytes| bytes != 0);
    if let count @ 1.. = unsaved.clone().count() as u64 {
        let advice = "The kernel reported trace that the file lacks: the recorder fell behind or was killed. Give it a larger buffer, or trace less with a filter.";
        let bytes = unsaved.fold(0, u64::saturating_add);
        losses.push(Loss { count, ..loss("not-saved", bytes, advice.to_owned()) });
    }
    for (id, &bytes) in &undecoded.unknown_ids {
        let advice = firmware::unknown_id(capture, *id).unwrap_or_else(|| {
            format!(
                "No source in the capture has trace ID {id:#04x}. Check the sources' ID registers."
            )
        });
        losses.push(loss("unknown-trace-id", bytes, advice));
    }
    for (&source, &bytes) in &undecoded.unsupported {
        let source = capture.source(source);
        if let Protocol::Unsupported { reason, .. } = &source.protocol {
            let unsupported = loss("unsupported", bytes, format!("{reason}."));
            losses.push(Loss { source: Some(source.name.clone()), ..unsupported });
        }
    }
    losses
}

fn advice(capture: &Capture, cause: Cause, file: Option<FileId>, discredits: bool) -> String {
    let image = file.map(|file| capture.image(file));
    if let (Cause::MissingCode, Some(image)) = (cause, image)
        && let Err(why) = image.bytes()
    {
        return format!("{}: {why}. {}", image.path().display(), image.advice())
            .trim_end()
            .to_owned();
    }
    if let (Cause::MissingCode | Cause::BadOpcode | Cause::WrongImage, Some(image)) = (cause, image)
    {
        let meaning = match cause {
            Cause::MissingCode => "The file has no code for this address.",
            _ if discredits => {
                "This is not the code that ran, and nearly all that is decoded from it is wrong."
            }
            _ => "This is not the code that ran, so ranges just before each gap can be wrong too.",
        };
        return format!("{meaning} {}", image.advice());
    }
    match cause {
        Cause::NoSync => "Trace before the first sync point cannot be decoded. This is usual in a buffer that wrapped; a shorter sync period loses less.",
        Cause::Overflow => "The trace unit made trace faster than it could leave. Turn off branch broadcast and cycle counts, or trace less with a filter.",
        Cause::BufferFull => "The sink wrapped or filled up. Record with a larger buffer, or trace less with a filter.",
        Cause::BadFrame => "The formatter frames are damaged or out of step. Check the trace port's signals and the buffer's format.",
        Cause::BadPacket => "The bytes do not fit the source's configuration. Check its registers, and the path from the trace unit to the sink.",
        Cause::CutShort => "The trace ends inside a packet or frame. Flush the formatter before stopping the capture.",
        Cause::Unresolved => "The trace stopped before it said whether some speculative execution counted.",
        Cause::NoAddress => "The trace gave no address or context for some execution.",
        Cause::ReturnStack => "A return relied on a call that an earlier gap hid. Record without the return stack to lose less.",
        Cause::MissingCode => "The capture has no code for this address. Supply it with --elf FILE@ADDRESS.",
        Cause::BadOpcode | Cause::WrongImage => "This is not the code that ran, so ranges just before each gap can be wrong too. Check its build and load address; code that patches itself needs a copy from live memory.",
        Cause::UnsupportedIsa => "The core ran Jazelle or ThumbEE code, which is not decoded.",
        Cause::Elided { .. } => "The trace unit counted these instructions without their path. Turn off Q elements.",
        _ => "",
    }
    .to_owned()
}
