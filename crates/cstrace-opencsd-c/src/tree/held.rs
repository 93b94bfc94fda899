//! The elements that are decoded ahead while a client waits.
//!
//! perf says wait after every range, and then flushes for the next. So a range is kept in the
//! form that it is handed over in, and a flush only copies it.

use std::collections::VecDeque;

use cstrace_opencsd::element::{Element, RangeFields};

/// A queue of elements, each with its index.
#[derive(Default)]
pub struct Held {
    /// `None` stands for the next of `others`.
    order: Vec<(u32, Option<RangeFields>)>,
    /// How much of `order` has been taken.
    taken: usize,
    others: VecDeque<(Element, Option<u32>)>,
}

impl Held {
    /// How many have been added since it was last cleared.
    #[inline(always)]
    pub fn added(&self) -> usize {
        self.order.len()
    }

    #[inline(always)]
    pub fn push_range(&mut self, index: u32, range: RangeFields) {
        self.order.push((index, Some(range)));
    }

    pub fn push(&mut self, index: u32, element: Element, cycles: Option<u32>) {
        self.order.push((index, None));
        self.others.push_back((element, cycles));
    }

    /// Takes the next, if it is a range.
    #[inline(always)]
    pub fn pop_range(&mut self) -> Option<(u32, &RangeFields)> {
        let (index, range) = self.order.get(self.taken)?;
        let range = range.as_ref()?;
        self.taken += 1;
        Some((*index, range))
    }

    /// Takes the next, once [`Self::pop_range`] has declined it.
    pub fn pop_other(&mut self) -> Option<(u32, Element, Option<u32>)> {
        let &(index, _) = self.order.get(self.taken)?;
        let (element, cycles) = self.others.pop_front()?;
        self.taken += 1;
        Some((index, element, cycles))
    }

    pub fn clear(&mut self) {
        self.order.clear();
        self.others.clear();
        self.taken = 0;
    }
}
