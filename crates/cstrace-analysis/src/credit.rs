//! Tells a file that is not the code that ran from one that merely meets a few contradictions.
//!
//! A patched instruction leads to contradictions again and again, but at a few places. A damaged
//! packet can lead to them at many, but only until the next sync point. A wrong build or load
//! address does both: many places, all through the trace.

use std::collections::BTreeMap;

use cstrace_capture::{Capture, FileId, ImageKind};
use cstrace_decode::{Cause, Gap, ImageId};
use rustc_hash::FxHashMap;

/// So many places discredit a file, if so many of them last. In real programs, one patched word
/// seldom leads to 30 places, and moved code seldom to under 50.
const MANY_PLACES: usize = 40;
const MANY_LASTING: usize = 8;
/// Kernels and code that is compiled at run time patch themselves, and need so many times more.
const SELF_PATCHING: usize = 8;

/// A place lasts if its gaps lie further apart than sync points usually do, or are too many for
/// the trace between two.
const LASTING_BYTES: u64 = 8 << 10;
const LASTING_COUNT: u64 = 64;

/// Most damage breaks no rule of its own, so each gap that it does leave explains this many.
const GAPS_PER_DAMAGE: u64 = 32;

/// The gaps at one address. Sums, minima and maxima do not depend on how the trace was divided.
#[derive(Clone, Copy, Debug)]
struct Place {
    count: u64,
    first: u64,
    last: u64,
}

impl Place {
    fn add(&mut self, other: Self) {
        self.count += other.count;
        (self.first, self.last) = (self.first.min(other.first), self.last.max(other.last));
    }

    fn lasts(&self) -> bool {
        self.last - self.first > LASTING_BYTES || self.count >= LASTING_COUNT
    }
}

/// Where images and trace have contradicted each other.
#[derive(Debug, Default)]
pub(crate) struct Contradictions {
    places: FxHashMap<(ImageId, u64), Place>,
    /// How many gaps show that the trace itself is damaged.
    damage: u64,
}

impl Contradictions {
    #[inline(always)]
    pub fn take(&mut self, offset: u64, gap: Gap) {
        match (gap.cause, gap.image.zip(gap.address)) {
            (Cause::BadPacket | Cause::BadFrame, _) => self.damage += 1,
            (Cause::WrongImage | Cause::BadOpcode, Some(at)) => {
                self.add(at, Place { count: 1, first: offset, last: offset });
            }
            _ => {}
        }
    }

    pub fn extend(&mut self, other: Self) {
        self.damage += other.damage;
        other.places.into_iter().for_each(|(at, place)| self.add(at, place));
    }

    fn add(&mut self, at: (ImageId, u64), place: Place) {
        self.places.entry(at).and_modify(|known| known.add(place)).or_insert(place);
    }

    /// The files that are plainly not the code that ran.
    pub fn discredited(&self, capture: &Capture) -> Vec<FileId> {
        // By file offset, since each process can have a file at another address.
        let mut files = BTreeMap::<FileId, (FxHashMap<u64, Place>, bool)>::new();
        for (&(image, address), &place) in &self.places {
            let (file, offset) = capture.locate(image, address);
            let (places, is_in_kernel) = files.entry(file).or_default();
            places.entry(offset).and_modify(|known| known.add(place)).or_insert(place);
            *is_in_kernel |= address >> 63 != 0;
        }
        files.retain(|&file, (places, is_in_kernel)| {
            let patches_itself = *is_in_kernel
                || matches!(
                    capture.image(file).kind(),
                    ImageKind::Kernel | ImageKind::KernelCore | ImageKind::Module | ImageKind::Jit
                );
            let scale = if patches_itself { SELF_PATCHING } else { 1 };
            let gaps: u64 = places.values().map(|place| place.count).sum();
            places.len() >= scale * MANY_PLACES
                && places.values().filter(|place| place.lasts()).count() >= scale * MANY_LASTING
                && gaps > GAPS_PER_DAMAGE * self.damage
        });
        files.into_keys().collect()
    }
}
