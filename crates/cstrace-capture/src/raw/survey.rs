//! Works out the layout of a raw file, and the protocol of each stream, from its first bytes.

use std::collections::BTreeMap;

use cstrace_decode::frames::{Framing, alignments};

use super::cores::Units;
use super::evidence::{Streams, fit};
use super::{RawOptions, Unit};
use crate::Layout;

/// This much is enough to tell the layout, unless it holds no sync point.
pub(super) const LAYOUT_SAMPLE: usize = 32 << 10;

/// The trace IDs that debuggers give a microcontroller's ITM and ETM.
const USUAL_ITM_ID: u8 = 1;
const USUAL_ETM_ID: u8 = 2;

/// What a raw file holds. Without frames its one unit has the ID 0.
pub(super) struct Plan {
    pub layout: Layout,
    pub units: BTreeMap<u8, Unit>,
}

/// The first bytes, read in one layout.
struct Reading {
    layout: Layout,
    streams: Streams,
    /// The units that each stream can be from.
    units: BTreeMap<u8, Vec<Unit>>,
    /// The share of the bytes that they make sense of.
    share: f64,
}

impl Reading {
    fn has_evidence(&self) -> bool {
        self.units.values().any(|units| !units.is_empty())
    }

    fn is_itm(&self) -> bool {
        self.units.values().flatten().all(|unit| *unit == Unit::Itm)
    }

    fn has_itm(&self) -> bool {
        self.units.values().flatten().any(|unit| *unit == Unit::Itm)
    }

    /// Whether a few IDs account for most bytes. Noise that is read as frames has many.
    fn is_orderly(&self) -> bool {
        let mut lengths: Vec<_> = self.streams.by_id.values().map(|&(_, len)| len).collect();
        lengths.sort_unstable();
        2 * lengths.iter().rev().take(8).sum::<usize>() > self.streams.len()
    }
}

pub(super) struct Survey<'a> {
    pub options: &'a RawOptions,
    pub units: &'a Units<'a>,
    pub start: &'a [u8],
    /// Whether it has to decide on these bytes.
    pub is_all: bool,
    /// Whether it is a file whose start [`is_memory`](cstrace_decode::frames::is_memory).
    pub can_be_memory: bool,
}

impl Survey<'_> {
    /// `None` if it takes more bytes to say.
    pub fn plan(&self) -> Result<Option<Plan>, String> {
        let sample = Survey { start: &self.start[..self.start.len().min(LAYOUT_SAMPLE)], ..*self };
        let is_part = sample.start.len() < self.start.len();
        let early = if is_part { Survey { is_all: false, ..sample }.layout()? } else { None };
        let Some(layout) = early.map_or_else(|| self.layout(), |layout| Ok(Some(layout)))? else {
            return Ok(None);
        };
        let reading = self.read(layout);
        let units = self.assign(&reading)?;
        let is_settled = reading.has_evidence() || !self.options.protocols.is_empty();
        match units.is_empty() {
            false if self.is_all || is_settled => Ok(Some(Plan { layout, units })),
            true if self.is_all => Err(self.nothing_found()),
            _ => Ok(None),
        }
    }

    fn layout(&self) -> Result<Option<Layout>, String> {
        if let Some(layout) = self.options.layout.filter(|layout| *layout != UNSYNCED) {
            return Ok(Some(layout));
        }
        let has_ids = self.options.protocols.iter().any(|option| option.trace_id.is_some());
        let framed = self.framed();
        if has_ids || self.options.layout.is_some() {
            return Ok(framed?.map(|reading| reading.layout));
        }
        let unframed = self.read(Layout::Raw);
        let is_whole = unframed.has_evidence() && unframed.share == 1.0;
        let framed = match framed {
            // Frames put an ID in front, and break up packets.
            _ if is_whole && (unframed.is_itm() || self.start.starts_with(&[0; 5])) => {
                return Ok(Some(Layout::Raw));
            }
            Err(_) if unframed.has_evidence() && unframed.is_itm() => return Ok(Some(Layout::Raw)),
            Ok(None) if unframed.has_evidence() && unframed.is_itm() => {
                return Ok(Some(Layout::Raw));
            }
            Ok(None) => return Ok(None),
            Ok(Some(framed)) => framed,
            Err(ambiguous) => return Err(ambiguous),
        };
        let is_framed = match (framed.has_evidence(), unframed.has_evidence()) {
            (false, false) if !self.is_all => return Ok(None),
            (false, false) => framed.is_orderly(),
            (true, true) if framed.is_itm() && (framed.share - unframed.share).abs() < 0.01 => {
                return Err("reads as well with formatter frames as without: say which with \
                            --framing swo or --framing none"
                    .to_owned());
            }
            // Frames damage little of a protocol in which most bytes are packets.
            (true, true) => {
                framed.share > unframed.share * if unframed.is_itm() { 1.0 } else { 0.5 }
            }
            (is_framed, _) => is_framed,
        };
        Ok(Some(if is_framed { framed.layout } else { Layout::Raw }))
    }

    /// The best reading as frames.
    fn framed(&self) -> Result<Option<Reading>, String> {
        let read = |framing| self.read(Layout::Framed(framing));
        if Framing::detect(self.start) == Framing::Port {
            let (port, dstream) = (read(Framing::Port), read(Framing::Dstream));
            let is_dstream = 2 * dstream.streams.stray < port.streams.stray;
            return Ok(Some(if is_dstream { dstream } else { port }));
        }
        if self.can_be_memory {
            let watched = read(Framing::Unsynced { first: Some(0) });
            let trusted = read(Framing::Memory);
            let is_same = watched.streams.stray == trusted.streams.stray;
            let is_better = watched.share > trusted.share;
            // A pin loses bytes all the time, and its formatter has habits that show where.
            let is_pin = self.units.is_microcontroller() || watched.has_itm();
            let reading = if is_same && is_pin || is_better { watched } else { trusted };
            if reading.has_evidence() || !self.read(UNSYNCED).has_evidence() && self.is_all {
                return Ok(Some(reading));
            }
        }
        let Some(mut offsets) = alignments(self.start, self.is_all) else { return Ok(None) };
        if offsets.len() < 2 {
            return Ok(Some(self.read(UNSYNCED)));
        }
        offsets.sort_unstable();
        let at = |&offset: &usize| (offset, read(Framing::Unsynced { first: Some(offset as u8) }));
        let mut readings: Vec<_> = offsets.iter().map(at).collect();
        let best = readings.iter().map(|(_, reading)| reading.share).fold(0.0, f64::max);
        readings.retain(|(_, reading)| reading.share > best - 0.01);
        let (_, first) = &readings[0];
        let agree = readings.iter().all(|(_, other)| other.streams.by_id == first.streams.by_id);
        if agree || !first.has_evidence() {
            return Ok(Some(readings.swap_remove(0).1));
        }
        let offsets = list(readings.iter().map(|(offset, _)| offset), "or");
        Err(format!("its first frame can start at byte {offsets}: say which with --first-frame"))
    }

    fn read(&self, layout: Layout) -> Reading {
        let streams = match layout {
            Layout::Raw => Streams::unframed(self.start),
            Layout::Framed(framing) => Streams::of(self.start, framing, self.is_all),
        };
        let (mut units, mut explained) = (BTreeMap::new(), 0.0);
        for (&id, (bytes, len)) in &streams.by_id {
            let candidates = self.named(id).map_or_else(|| self.units.candidates(), |it| vec![it]);
            let fit = |unit: Unit| {
                let (protocol, _) = self.units.protocol(&unit, Some(id)).ok()?;
                Some((fit(protocol.config()?, bytes)?, unit))
            };
            let mut fits: Vec<_> = candidates.into_iter().filter_map(fit).collect();
            // Almost any byte is a packet of ETMv3 or PTM, and their A-sync is in the others' too.
            let is_lax = |unit: &Unit| matches!(unit, Unit::Etm3 | Unit::Ptm);
            if fits.iter().any(|(share, unit)| !is_lax(unit) && *share > 0.75) {
                fits.retain(|(_, unit)| !is_lax(unit));
            }
            let best = fits.iter().map(|&(share, _)| share).fold(0.0, f64::max);
            fits.retain(|(share, unit)| *share > best - 0.25 || is_lax(unit));
            explained += best * *len as f64;
            units.insert(id, fits.into_iter().map(|(_, unit)| unit).collect());
        }
        Reading { layout, share: explained / streams.len().max(1) as f64, streams, units }
    }

    fn named(&self, id: u8) -> Option<Unit> {
        let named = self.options.protocols.iter().rfind(|option| option.trace_id == Some(id));
        named.map(|option| option.unit.clone())
    }

    fn assign(&self, reading: &Reading) -> Result<BTreeMap<u8, Unit>, String> {
        let (candidates, is_raw) = (self.units.candidates(), reading.layout == Layout::Raw);
        let is_told = self.options.core.is_some() || candidates.len() == 1;
        let ids = self.options.protocols.iter().filter_map(|option| option.trace_id);
        let mut assigned: BTreeMap<_, _> =
            ids.filter_map(|id| Some((id, self.named(id)?))).collect();
        if is_raw && candidates.len() == 1 {
            return Ok([(0, candidates[0].clone())].into());
        }
        for (&id, units) in reading.units.iter().filter(|(id, _)| self.named(**id).is_none()) {
            // Damage makes up IDs, but gives them few bytes.
            let is_busy = 20 * reading.streams.by_id[&id].1 > reading.streams.len();
            match &units[..] {
                [] if is_busy && is_told && !is_raw && self.is_all => {
                    assigned.insert(id, candidates[0].clone());
                }
                [] => {}
                [unit] => _ = assigned.insert(id, unit.clone()),
                several => return Err(self.ambiguous((!is_raw).then_some(id), several)),
            }
        }
        if !is_raw && self.units.is_microcontroller() && self.options.protocols.is_empty() {
            // Either can start later than the bytes at hand.
            for (id, unit) in [(USUAL_ITM_ID, &Unit::Itm), (USUAL_ETM_ID, &candidates[0])] {
                if !assigned.values().any(|other| other == unit) {
                    assigned.entry(id).or_insert_with(|| unit.clone());
                }
            }
        }
        Ok(assigned)
    }

    fn ambiguous(&self, id: Option<u8>, units: &[Unit]) -> String {
        let what = id.map_or("the trace".to_owned(), |id| format!("trace ID {id:#04x}"));
        let id = id.map(|id| format!("{id:#04x}=")).unwrap_or_default();
        let core_decides =
            self.options.core.is_none() && units.iter().any(Unit::traces_instructions);
        format!(
            "{what} can be {}: say which with {}--protocol {id}{}",
            list(units.iter(), "or"),
            if core_decides { "--core, or as in " } else { "" },
            units[0],
        )
    }

    fn nothing_found(&self) -> String {
        if self.options.is_empty() {
            return "is neither a perf.data file nor a snapshot folder, and shows no sign of raw \
                    trace. If it is that, describe it with --core or --protocol"
                .to_owned();
        }
        format!(
            "its first {} bytes hold no sync point of {}, with frames or without. Check the \
             probe's bit rate and encoding, and start capturing before tracing starts. --protocol \
             and --framing make it decode regardless, and --aligned spares ITM the need for sync",
            self.start.len(),
            list(self.units.candidates().iter(), "or"),
        )
    }
}

const UNSYNCED: Layout = Layout::Framed(Framing::Unsynced { first: None });

/// `a, b or c`.
pub(super) fn list(items: impl Iterator<Item = impl ToString>, conjunction: &str) -> String {
    let items: Vec<_> = items.map(|item| item.to_string()).collect();
    match items.split_last() {
        Some((last, rest @ [_, ..])) => format!("{} {conjunction} {last}", rest.join(", ")),
        _ => items.concat(),
    }
}
