//! Which part of a capture to look at.

use std::ops::RangeInclusive;
use std::str::FromStr;

use cstrace_capture::{Capture, DecodeOptions, Error, FileId, Stream, Thread, Undecoded};
use cstrace_decode::{Context, Event, Gap, ImageId, Range, Sink};

use super::{Sifter, thread_in};

/// Selects the code that meets every condition given. An empty list is no condition.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Filter {
    /// It ran on one of these CPUs.
    pub cpus: Vec<RangeInclusive<u32>>,
    /// It ran in one of these processes.
    pub pids: Vec<u32>,
    /// It ran in one of these threads.
    pub tids: Vec<u32>,
    /// It ran at this time.
    pub time: Option<TimeWindow>,
    /// It is in one of these files, each by its path in the capture or the last part of that.
    pub files: Vec<String>,
}

/// Times in the [`Timebase`](super::Timebase), both ends included.
///
/// It parses from perf's `START,STOP` in seconds, where either can be left out. Ticks are
/// written as if they were nanoseconds.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct TimeWindow(pub RangeInclusive<u64>);

impl FromStr for TimeWindow {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let end = |text: &str, open| if text.is_empty() { Some(open) } else { nanoseconds(text) };
        let ends = text.split_once(',').and_then(|(a, b)| end(a, 0).zip(end(b, u64::MAX)));
        match ends {
            Some((start, stop)) if start <= stop => Ok(Self(start..=stop)),
            Some(_) => Err("it stops before it starts".to_owned()),
            None => Err("write START,STOP in seconds, such as 12.5,12.75 or 12.5,".to_owned()),
        }
    }
}

fn nanoseconds(seconds: &str) -> Option<u64> {
    let (whole, fraction) = seconds.split_once('.').unwrap_or((seconds, ""));
    (fraction.len() <= 9).then(|| format!("{whole}{fraction:0<9}").parse().ok())?
}

impl Filter {
    /// Whether it has no condition.
    pub fn is_empty(&self) -> bool {
        *self == Self::default()
    }

    /// [`Capture::decode`], for the selected events only.
    ///
    /// With no condition it is just that. With one, [`Event::TraceOn`] comes after execution
    /// that was left out, and streams that have nothing selected can be skipped whole.
    pub fn decode<S, E>(
        &self,
        capture: &Capture,
        options: &DecodeOptions,
        new_sink: impl Fn(Stream) -> S + Sync,
        mut merge: impl FnMut(Stream, S) -> Result<(), E> + Send,
    ) -> Result<Undecoded, E>
    where
        S: Sink + Send,
        E: From<Error> + Send,
    {
        if self.is_empty() {
            return capture.decode(options, new_sink, merge);
        }
        let sifter = Sifter::new(capture, options, self, false)?;
        sifter.decode(|stream| (new_sink(stream), ()), |stream, sink, ()| merge(stream, sink))
    }
}

/// A filter, checked against a capture.
pub(crate) struct Criteria {
    filter: Filter,
    /// Whether each file is selected.
    files: Vec<bool>,
    selects_all: bool,
}

impl Criteria {
    pub fn new(capture: &Capture, filter: &Filter) -> Result<Self, Error> {
        let refuse =
            |what| Err(Error::new(capture.path(), format!("{what}: `cstrace info` lists them")));
        let is_named = |path: &str, name: &str| {
            path.strip_suffix(name).is_some_and(|rest| rest.is_empty() || rest.ends_with('/'))
        };
        let paths = capture.images().iter().map(|image| image.name());
        for name in &filter.files {
            if !paths.clone().any(|path| is_named(path, name)) {
                return refuse(format!("none of its images is called {name}"));
            }
        }
        let files =
            paths.map(|path| filter.files.iter().any(|name| is_named(path, name))).collect();
        let selects_all = Filter { cpus: Vec::new(), ..filter.clone() }.is_empty();
        let criteria = Self { filter: filter.clone(), files, selects_all };
        if !filter.cpus.is_empty() && !capture.sources().iter().any(|it| criteria.has_cpu(it.cpu)) {
            return refuse("none of its sources traces those CPUs".to_owned());
        }
        Ok(criteria)
    }

    /// Whether it selects every entry of the streams that it selects.
    pub fn selects_all(&self) -> bool {
        self.selects_all
    }

    /// Whether it has a condition on threads.
    pub fn needs_thread(&self) -> bool {
        !self.filter.pids.is_empty() || !self.filter.tids.is_empty()
    }

    /// Whether it has a condition on files.
    pub fn needs_file(&self) -> bool {
        !self.filter.files.is_empty()
    }

    pub fn window(&self) -> Option<&RangeInclusive<u64>> {
        self.filter.time.as_ref().map(|window| &window.0)
    }

    pub fn last_time(&self) -> u64 {
        self.filter.time.as_ref().map_or(u64::MAX, |window| *window.0.end())
    }

    pub fn has_cpu(&self, cpu: Option<u32>) -> bool {
        let cpus = &self.filter.cpus;
        cpus.is_empty() || cpu.is_some_and(|cpu| cpus.iter().any(|range| range.contains(&cpu)))
    }

    pub fn has_thread(&self, thread: Option<&Thread<'_>>) -> bool {
        let has =
            |ids: &[u32], id: Option<u32>| ids.is_empty() || id.is_some_and(|id| ids.contains(&id));
        has(&self.filter.pids, thread.and_then(|thread| thread.pid))
            && has(&self.filter.tids, thread.map(|thread| thread.tid))
    }

    pub fn has_file(&self, file: Option<FileId>) -> bool {
        !self.needs_file() || file.is_some_and(|file| self.files[file.0])
    }

    fn has_image(&self, capture: &Capture, image: Option<ImageId>) -> bool {
        !self.needs_file() || self.has_file(image.map(|image| capture.locate(image, 0).0))
    }
}

/// Follows the thread of one stream.
#[derive(Clone, Copy, Default)]
pub(crate) struct Running<'a> {
    context: Context,
    pub thread: Option<Thread<'a>>,
}

impl<'a> Running<'a> {
    /// Whether another thread takes over with `event`.
    #[inline]
    pub fn take(
        &mut self,
        capture: &'a Capture,
        stream: Stream,
        offset: u64,
        event: &Event,
    ) -> bool {
        match *event {
            Event::Context { context, .. } => self.context = context,
            Event::Timestamp { .. } => {}
            _ => return false,
        }
        let thread = thread_in(capture, stream, &self.context, offset);
        std::mem::replace(&mut self.thread, thread) != thread
    }
}

/// Whether a filter selects an event.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum Choice {
    No,
    #[default]
    Yes,
    /// It does if the latest range, or this one, is in a selected file.
    ByFile,
}

/// What one stream's earlier events mean for the selection of its next.
#[derive(Clone, Copy, Default)]
pub(super) struct Selection {
    /// Other events go with the range before them.
    is_in_file: bool,
    /// That range's.
    image: Option<ImageId>,
    gap: Option<Choice>,
}

impl Selection {
    pub fn take(
        &mut self,
        criteria: &Criteria,
        capture: &Capture,
        thread: Option<&Thread<'_>>,
        is_in_time: bool,
        event: &Event,
    ) -> Choice {
        let of_gap = |gap: &Gap| {
            // A gap that has no address can hide any code.
            let can_matter = gap.address.is_none()
                || criteria.has_thread(thread) && criteria.has_image(capture, gap.image);
            if is_in_time && can_matter { Choice::Yes } else { Choice::No }
        };
        match event {
            Event::Range(Range { image: image @ Some(_), .. }) if *image == self.image => {}
            Event::Range(Range { image, .. }) => {
                (self.image, self.is_in_file) = (*image, criteria.has_image(capture, *image));
            }
            Event::Gap(gap) => return *self.gap.insert(of_gap(gap)),
            Event::GapEnd { gap, .. } => return self.gap.unwrap_or_else(|| of_gap(gap)),
            Event::TraceEnd => return Choice::Yes,
            _ => {}
        }
        Self::of_code(criteria, thread, is_in_time)
    }

    /// The choice for ranges, and the events that go with them.
    pub fn of_code(criteria: &Criteria, thread: Option<&Thread<'_>>, is_in_time: bool) -> Choice {
        match is_in_time && criteria.has_thread(thread) {
            true if criteria.needs_file() => Choice::ByFile,
            true => Choice::Yes,
            false => Choice::No,
        }
    }

    pub fn selects(&self, choice: Choice) -> bool {
        choice == Choice::Yes || choice == Choice::ByFile && self.is_in_file
    }
}
