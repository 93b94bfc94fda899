//! Address spaces that change with time.
//!
//! A decoder reads its blocks afresh for each view, so there are as few as can be. A mapping
//! starts an epoch only if it replaces other code. One that fills a hole joins the current
//! epoch, since nothing can have run in the hole.

use std::collections::HashMap;

use cstrace_decode::ImageId;

use super::{Mapping, Space, Surroundings};

/// An address with more past than this in one window is taken to be unknown.
const MOST_LAYERS: usize = 64;

/// Segments begin and end on pages, so an answer that rests on them holds for one page.
const PAGE: u64 = 4096;

/// The earliest and the latest that something can have happened.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Window {
    pub from: u64,
    pub to: u64,
}

impl Window {
    pub const ALWAYS: Self = Self { from: 0, to: u64::MAX };

    /// The states that held in this window, of those that each begin at their `time`.
    /// The first state also stands for the time before it.
    pub fn select<T>(self, states: &[T], time: impl Fn(&T) -> u64) -> std::ops::Range<usize> {
        self.select_by(states.len(), |by| states.partition_point(|state| time(state) <= by))
    }

    /// The same of so many `states`, given how many had `begun` by any time.
    pub fn select_by(self, states: usize, begun: impl Fn(u64) -> usize) -> std::ops::Range<usize> {
        begun(self.from).saturating_sub(1)..begun(self.to).max(1).min(states)
    }
}

/// An image at some addresses, and what it replaced there.
#[derive(Clone, Copy, Debug)]
struct Layer {
    image: ImageId,
    /// The generation of the epoch that it came in.
    generation: u32,
    beneath: Option<LayerId>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
struct LayerId(u32);

#[derive(Clone, Debug, Default)]
struct Epoch {
    from: u64,
    space: Space<LayerId>,
    /// Equal in epochs that were made by the same mappings in the same order.
    recipe: u32,
    /// How many replacements led to it.
    generation: u32,
    /// How many epochs before it belong to the same program.
    since_exec: u32,
}

/// The past of one address space, while its records are being read.
#[derive(Debug, Default)]
pub(crate) struct History(Vec<Epoch>);

impl History {
    /// Starts another program, in an empty space.
    pub fn exec(&mut self, time: u64) {
        self.0.push(Epoch { from: time, ..Epoch::default() });
    }

    /// The history of a child that is forked now.
    pub fn fork(&self, time: u64) -> Self {
        let now = self.0.last().cloned().unwrap_or_default();
        Self(vec![Epoch { from: time, since_exec: 0, ..now }])
    }

    /// Goes on as `later`, a process that reuses the ID.
    pub fn extend(&mut self, later: Self) {
        self.0.extend(later.0);
    }

    fn now(&mut self) -> &mut Epoch {
        if self.0.is_empty() {
            self.exec(0);
        }
        self.0.last_mut().expect("one was just added")
    }
}

/// Where a finished [`History`] lies among all epochs.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Span {
    start: u32,
    end: u32,
}

/// The epochs of one space in which some code can have run.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Epochs {
    pub first: u32,
    pub last: u32,
}

/// The epochs of every address space.
#[derive(Debug)]
pub(crate) struct Timeline {
    /// An image without bytes, for addresses at which the code that ran cannot be told.
    ambiguous: ImageId,
    epochs: Vec<Epoch>,
    /// For each epoch, the first with the same code.
    twins: Vec<u32>,
    layers: Vec<Layer>,
    recipes: HashMap<(u32, Mapping), u32>,
    by_recipe: HashMap<u32, u32>,
}

impl Timeline {
    pub fn new(ambiguous: ImageId) -> Self {
        let (epochs, twins, layers, recipes, by_recipe) = Default::default();
        Self { ambiguous, epochs, twins, layers, recipes, by_recipe }
    }

    /// What `history` has at present within `start..end`.
    pub fn within(&self, history: &History, start: u64, end: u64) -> Vec<Mapping> {
        let parts = history.0.last().into_iter().flat_map(|now| now.space.within(start, end));
        let part =
            |Mapping { start, end, image }| Mapping { start, end, image: self.layer(image).image };
        parts.map(part).collect()
    }

    /// Adds `new` as if it had always been there, and what it covers never had.
    pub fn set(&mut self, history: &mut History, new: Mapping) {
        let now = history.now();
        // No real mapping is reversed, so this differs from any recipe that `map` makes.
        self.extend_recipe(now, Mapping { start: new.end, end: new.start, ..new });
        self.lay(now, new, None);
    }

    /// Adds `new` from `time` on.
    pub fn map(&mut self, history: &mut History, time: u64, new: Mapping) {
        let now = history.now();
        let covered: Vec<_> = now.space.within(new.start, new.end).take(MOST_LAYERS).collect();
        let is_same = |old: &Mapping<LayerId>| self.layer(old.image).image == new.image;
        let is_tangled = covered.len() == MOST_LAYERS;
        let same: Vec<_> = covered.iter().map(is_same).collect();
        if is_tangled || same.contains(&false) {
            let (generation, since_exec) = (now.generation + 1, now.since_exec + 1);
            let next = Epoch { from: time, generation, since_exec, ..now.clone() };
            history.0.push(next);
        }
        let now = history.now();
        self.extend_recipe(now, new);
        if is_tangled {
            let unknown = self.lay(now, Mapping { image: self.ambiguous, ..new }, None);
            self.lay(now, new, Some(unknown));
            return;
        }
        self.lay(now, new, None);
        for (old, is_same) in covered.into_iter().zip(same) {
            if is_same {
                now.space.map(old);
            } else {
                self.lay(now, Mapping { start: old.start, end: old.end, ..new }, Some(old.image));
            }
        }
    }

    fn extend_recipe(&mut self, epoch: &mut Epoch, step: Mapping) {
        let unused = self.recipes.len() as u32 + 1;
        epoch.recipe = *self.recipes.entry((epoch.recipe, step)).or_insert(unused);
    }

    fn lay(&mut self, epoch: &mut Epoch, new: Mapping, beneath: Option<LayerId>) -> LayerId {
        let id = LayerId(self.layers.len() as u32);
        self.layers.push(Layer { image: new.image, generation: epoch.generation, beneath });
        epoch.space.map(Mapping { start: new.start, end: new.end, image: id });
        id
    }

    fn layer(&self, id: LayerId) -> &Layer {
        &self.layers[id.0 as usize]
    }

    pub fn finish(&mut self, history: History) -> Span {
        let start = self.epochs.len() as u32;
        for epoch in history.0 {
            let twin = self.by_recipe.entry(epoch.recipe).or_insert(self.epochs.len() as u32);
            self.twins.push(*twin);
            self.epochs.push(epoch);
        }
        Span { start, end: self.epochs.len() as u32 }
    }

    /// The times at which any space changed.
    pub fn changes(&self) -> impl Iterator<Item = u64> {
        self.epochs.iter().map(|epoch| epoch.from)
    }

    /// `None` if nothing was ever mapped.
    pub fn epochs(&self, span: Span, window: Window) -> Option<Epochs> {
        let all = &self.epochs[span.start as usize..span.end as usize];
        let selected = window.select(all, |epoch| epoch.from);
        let first = span.start + selected.start as u32;
        match selected.len() as u32 {
            0 => None,
            1 => Some(self.twins[first as usize]).map(|twin| Epochs { first: twin, last: twin }),
            count => Some(Epochs { first, last: first + count - 1 }),
        }
    }

    /// The one image that can have run at `address` in `epochs`.
    pub fn around(
        &self,
        epochs: Epochs,
        address: u64,
        can_execute: impl Fn(ImageId, u64) -> bool,
    ) -> Surroundings {
        let (mut images, mut around) = self.candidates(epochs, address);
        let Some(&newest) = images.first() else { return around };
        if images.iter().any(|&image| image != newest) {
            let start = address & !(PAGE - 1);
            around = around.within(&Mapping { start, end: start.saturating_add(PAGE), image: () });
            images.retain(|&image| can_execute(image, around.start));
            images.dedup();
        }
        let image = match images[..] {
            [first, ref rest @ ..] if rest.iter().all(|&image| image == first) => first,
            _ => self.ambiguous,
        };
        Mapping { image: Some(image), ..around }
    }

    /// Every image at `address` in `epochs`, newest first, and the addresses at which that holds.
    fn candidates(
        &self,
        Epochs { first, mut last }: Epochs,
        address: u64,
    ) -> (Vec<ImageId>, Surroundings) {
        let (mut images, mut around) = (Vec::new(), Surroundings::NOTHING);
        for _ in 0..MOST_LAYERS {
            let Some(epoch) = self.epochs.get(last as usize) else { break };
            let oldest = (last - epoch.since_exec).max(first).min(last);
            let found = epoch.space.around(address);
            around = around.within(&found);
            let mut next = found.image.map(|id| self.layer(id));
            while let Some(layer) = next.filter(|_| images.len() < MOST_LAYERS) {
                images.push(layer.image);
                let is_news = layer.generation > self.epochs[oldest as usize].generation;
                next = layer.beneath.filter(|_| is_news).map(|id| self.layer(id));
            }
            if next.is_some() {
                break;
            } else if oldest <= first {
                return (images, around);
            }
            last = oldest - 1;
        }
        (vec![self.ambiguous], around)
    }
}
