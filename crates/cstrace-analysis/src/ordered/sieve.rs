//! A sink that passes on what a filter selects of one segment.
//!
//! A thread that starts in mid-stream cannot yet tell what is selected. It holds the first events
//! back, until the stream has said enough, and those go through another sieve when the segments
//! are merged. Wherever selection cannot change, the decoder keeps its fast paths.

use cstrace_capture::{Capture, Stream};
use cstrace_decode::{Event, ImageId, Notes, Range, Sink, Stretch, Summary};

use super::clip::{Clip, Position};
use super::filter::{Choice, Criteria, Running, Selection};
use super::is_flow;

/// Takes every event up to the end of the time window, selected or not. `()` takes none.
pub(crate) trait Witness: Sink + Send {
    /// Tells the choice for the events that follow. It starts as [`Choice::Yes`].
    fn choose(&mut self, choice: Choice);
}

impl Witness for () {
    fn choose(&mut self, _: Choice) {}
}

/// What a stream's events so far mean for its next.
#[derive(Clone, Copy, Default)]
pub(super) struct State<'a> {
    running: Running<'a>,
    selection: Selection,
    position: Position,
    /// Whether execution has been left out since the latest selected event.
    is_interrupted: bool,
    /// Whether the time window is over.
    pub is_over: bool,
    /// Whether the stream has ended before that.
    pub has_ended: bool,
}

/// What a sieve must still see before its [`State`] owes nothing to earlier segments.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
struct Doubts {
    context: bool,
    timestamp: bool,
    /// One that comes after those.
    range: bool,
}

/// What all sieves of one decode share.
#[derive(Clone, Copy)]
pub(super) struct Mesh<'c, 'a> {
    pub capture: &'a Capture,
    pub criteria: &'c Criteria,
    /// Whether the sinks tell files apart themselves, and so get [`Choice::ByFile`] as selected.
    pub leaves_files: bool,
}

/// Unless it `SIFTS`, it gives everything to both of its sinks.
pub(super) struct Sieve<'c, 'a, S, W, const SIFTS: bool> {
    pub selected: S,
    pub witness: W,
    /// Whether ranges need not be seen one by one.
    is_quick: bool,
    /// The witness's, which while it is quick is that of ranges.
    choice: Choice,
    /// The image of the latest event, if that was a range and more in it would fare the same, and
    /// whether it was selected.
    streak: Option<(ImageId, bool)>,
    mesh: Mesh<'c, 'a>,
    stream: Stream,
    clip: Clip,
    pub state: State<'a>,
    doubts: Doubts,
    /// The events from before its doubts were over.
    pub held: Vec<(u64, Event)>,
}

impl<'c, 'a, S: Sink, W: Witness, const SIFTS: bool> Sieve<'c, 'a, S, W, SIFTS> {
    pub fn new(
        mesh: Mesh<'c, 'a>,
        stream: Stream,
        clip: Clip,
        state: Option<State<'a>>,
        (selected, witness): (S, W),
    ) -> Self {
        let mut doubts = Doubts::default();
        if SIFTS && state.is_none() {
            (doubts.context, doubts.timestamp) = (mesh.criteria.needs_thread(), clip.has_edge());
            doubts.range = doubts.context || doubts.timestamp || mesh.sifts_files();
        }
        let (state, held) = (state.unwrap_or_default(), Vec::new());
        let (is_quick, choice, streak) = (false, Choice::Yes, None);
        let mut sieve = Self {
            selected,
            witness,
            is_quick,
            choice,
            streak,
            mesh,
            stream,
            clip,
            state,
            doubts,
            held,
        };
        if SIFTS && !sieve.has_doubts() {
            sieve.set_pace();
        }
        sieve
    }

    /// If so, it has passed nothing on, and its state means nothing.
    pub fn has_doubts(&self) -> bool {
        self.doubts.range
    }

    #[inline(always)]
    fn is_quick(&self) -> bool {
        !SIFTS || self.is_quick
    }

    #[inline(always)]
    fn is_selected(&self) -> bool {
        !SIFTS || self.choice != Choice::No
    }

    #[inline(always)]
    fn select(&mut self, stretch: Stretch<'_>) {
        if self.is_selected() {
            self.selected.stretch(stretch);
        } else {
            self.state.is_interrupted = true;
        }
    }

    #[inline(never)]
    fn sift(&mut self, offset: u64, event: Event) {
        let (Mesh { capture, criteria, leaves_files }, state) = (self.mesh, &mut self.state);
        if criteria.needs_thread() {
            state.running.take(capture, self.stream, offset, &event);
        }
        state.position.take(offset, &event);
        let is_in_time = state.position >= self.clip.from;
        let thread = state.running.thread.as_ref();
        let choice = state.selection.take(criteria, capture, thread, is_in_time, &event);
        let is_selected = state.selection.selects(choice) || leaves_files && choice != Choice::No;
        let resumes = is_selected && state.is_interrupted;
        state.is_interrupted = !is_selected && (state.is_interrupted || is_flow(&event));
        let is_over = state.position >= self.clip.to;
        self.streak = None;

        if self.doubts.range {
            self.state.is_over = is_over && !self.doubts.timestamp;
            return self.hold(offset, event);
        } else if state.is_over {
            // Nothing more is passed on.
        } else if is_over {
            state.is_over = true;
            self.witness.event(offset, Event::TraceEnd);
        } else {
            state.has_ended = matches!(event, Event::TraceEnd);
            if let Event::Range(Range { image: Some(image), .. }) = event
                && !self.is_quick
                && !self.clip.has_edge_near(state.position)
            {
                self.streak = Some((image, is_selected));
            }
            self.choose(choice);
            self.witness.event(offset, event);
            if resumes {
                self.selected.event(offset, Event::TraceOn);
            }
            if is_selected {
                self.selected.event(offset, event);
            }
        }
        let can_change = matches!(event, Event::Context { .. } | Event::Timestamp { .. });
        if (self.is_quick || can_change) && !self.state.has_ended {
            self.set_pace();
        }
        let is_ready = self.is_quick && self.is_selected() && !self.state.has_ended;
        if is_ready && std::mem::take(&mut self.state.is_interrupted) {
            self.selected.event(offset, Event::TraceOn);
        }
    }

    fn hold(&mut self, offset: u64, event: Event) {
        self.held.push((offset, event));
        let doubts = &mut self.doubts;
        match event {
            Event::Context { .. } => doubts.context = false,
            Event::Timestamp { .. } => doubts.timestamp = false,
            Event::Range(_) => doubts.range = doubts.context || doubts.timestamp,
            _ => {}
        }
    }

    fn set_pace(&mut self) {
        let State { running, position, is_over, .. } = self.state;
        // Where events are not counted, the position stays that of the timestamp.
        let is_in_time = position >= self.clip.from;
        self.is_quick = is_over || !self.mesh.sifts_files() && !self.clip.has_edge_near(position);
        if is_over {
            self.choice = Choice::No;
        } else if self.is_quick {
            self.choose(Selection::of_code(
                self.mesh.criteria,
                running.thread.as_ref(),
                is_in_time,
            ));
        }
    }

    fn choose(&mut self, choice: Choice) {
        if std::mem::replace(&mut self.choice, choice) != choice {
            self.witness.choose(choice);
        }
    }
}

impl Mesh<'_, '_> {
    fn sifts_files(&self) -> bool {
        self.criteria.needs_file() && !self.leaves_files
    }
}

impl<S: Sink, W: Witness, const SIFTS: bool> Sink for Sieve<'_, '_, S, W, SIFTS> {
    #[inline(always)]
    fn event(&mut self, offset: u64, event: Event) {
        let is_plain = matches!(event, Event::CycleCount(_))
            || self.is_selected() && matches!(event, Event::Range(_));
        if !SIFTS || is_plain && self.is_quick && !self.state.is_over {
            self.witness.event(offset, event);
            if self.is_selected() {
                self.selected.event(offset, event);
            }
        } else if let Some((image, is_selected)) = self.streak
            && match event {
                Event::Range(range) => range.image == Some(image),
                _ => matches!(event, Event::CycleCount(_)),
            }
        {
            self.witness.event(offset, event);
            if is_selected {
                self.selected.event(offset, event);
            }
        } else {
            self.sift(offset, event);
        }
    }

    #[inline(always)]
    fn takes_summaries(&self) -> bool {
        self.is_quick() && (self.selected.takes_summaries() || !self.is_selected())
    }

    #[inline(always)]
    fn takes_tallies(&self) -> bool {
        self.selected.takes_tallies() && self.is_quick() && self.is_selected()
    }

    #[inline(always)]
    fn tallies_indirect_branches(&self) -> bool {
        self.selected.tallies_indirect_branches()
    }

    #[inline(always)]
    fn takes_stretches(&self) -> bool {
        self.selected.takes_stretches() || self.witness.takes_stretches()
    }

    #[inline(always)]
    fn stretch(&mut self, stretch: Stretch<'_>) {
        if !SIFTS || !self.state.is_over {
            self.witness.stretch(stretch);
        }
        self.select(stretch);
    }

    #[inline(always)]
    fn try_stretch(&mut self, stretch: Stretch<'_>) -> bool {
        let is_taken = SIFTS && self.state.is_over || self.witness.try_stretch(stretch);
        if is_taken {
            self.select(stretch);
        }
        is_taken
    }

    /// Only one of the two may keep notes.
    fn swap_notes(&mut self, notes: &mut Notes) {
        self.selected.swap_notes(notes);
        self.witness.swap_notes(notes);
    }

    #[inline(always)]
    fn passage(&mut self, start: u64, image: Option<ImageId>, last: Range) {
        self.selected.passage(start, image, last);
    }

    #[inline(always)]
    fn summary(&mut self, summary: Summary) {
        if self.is_selected() {
            self.selected.summary(summary);
        } else {
            self.state.is_interrupted = true;
        }
    }

    #[inline(always)]
    fn trusts(&self, image: Option<ImageId>) -> bool {
        self.selected.trusts(image)
    }
}
