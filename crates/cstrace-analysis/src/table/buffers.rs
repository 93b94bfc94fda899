//! The memory of columns. Fresh memory costs a page fault every 4 KiB, which is more than it costs
//! to decode the rows in it, so a batch that its reader drops is filled again.

use std::mem::take;
use std::sync::{Arc, Mutex, Weak};

use bytemuck::Pod;
use bytes::Bytes;
use rustc_hash::FxHashMap;

use crate::lock;

/// How many vectors of each type are kept for reuse.
const MOST_SPARE: usize = 128;
/// How many constant columns are kept for sharing.
const MOST_CONSTANTS: usize = 16;

/// Vectors that are free.
pub(super) struct Pool<T>(Mutex<Vec<Vec<T>>>);

impl<T> Default for Pool<T> {
    fn default() -> Self {
        Self(Mutex::default())
    }
}

impl<T> Pool<T> {
    fn put(&self, mut values: Vec<T>) {
        values.clear();
        let mut spare = lock(&self.0);
        if spare.len() < MOST_SPARE && values.capacity() != 0 {
            spare.push(values);
        }
    }
}

/// A type that values are stored as.
pub(super) trait Word: Pod + Send + Sync {
    fn pool(buffers: &Buffers) -> &Arc<Pool<Self>>;
    fn truncate(value: u64) -> Self;
}

macro_rules! word {
    ($($word:ident),*) => {$(
        impl Word for $word {
            fn pool(buffers: &Buffers) -> &Arc<Pool<Self>> {
                &buffers.$word
            }

            #[inline(always)]
            fn truncate(value: u64) -> Self {
                value as Self
            }
        }
    )*};
}
word!(u8, u32, u64);

/// Values that go back to their pool, if it is still there.
struct Lent<T>(Vec<T>, Weak<Pool<T>>);

impl<T: Pod> AsRef<[u8]> for Lent<T> {
    fn as_ref(&self) -> &[u8] {
        bytemuck::cast_slice(&self.0)
    }
}

impl<T> Drop for Lent<T> {
    fn drop(&mut self) {
        self.1.upgrade().into_iter().for_each(|pool| pool.put(take(&mut self.0)));
    }
}

/// The memory of one pass over a table. Threads can share it.
#[derive(Default)]
pub(super) struct Buffers {
    u8: Arc<Pool<u8>>,
    u32: Arc<Pool<u32>>,
    u64: Arc<Pool<u64>>,
    /// By size and value.
    constants: Mutex<FxHashMap<(usize, u64), Bytes>>,
}

impl Buffers {
    /// An empty vector.
    pub fn take<T: Word>(&self) -> Vec<T> {
        lock(&T::pool(self).0).pop().unwrap_or_default()
    }

    pub fn put<T: Word>(&self, values: Vec<T>) {
        T::pool(self).put(values);
    }

    pub fn lend<T: Word>(&self, values: Vec<T>) -> Bytes {
        // A reader can keep every batch, so none may hold much more than it uses.
        if values.len() < values.capacity() / 4 {
            let exact = Lent(values.clone(), Weak::new());
            self.put(values);
            return Bytes::from_owner(exact);
        }
        Bytes::from_owner(Lent(values, Arc::downgrade(T::pool(self))))
    }

    /// `value`, so many `times`. All columns and batches share these.
    pub fn constant<T: Word>(&self, value: u64, times: usize) -> Bytes {
        let (mut constants, size) = (lock(&self.constants), size_of::<T>());
        if constants.len() > MOST_CONSTANTS {
            constants.clear();
        }
        let bytes = constants.entry((size, value)).or_default();
        if bytes.len() < times * size {
            let values = vec![T::truncate(value); times + times / 4];
            *bytes = Bytes::from_owner(Lent(values, Weak::new()));
        }
        bytes.slice(..times * size)
    }

    /// Packs one `bit` of each of the `flags`.
    pub fn bits(&self, flags: &[u8], bit: u32) -> Bytes {
        let pack = |eight: &[u8; 8]| {
            let ones = u64::from_le_bytes(*eight) >> bit & 0x0101_0101_0101_0101;
            (ones.wrapping_mul(0x0102_0408_1020_4080) >> 56) as u8
        };
        let ((whole, rest), mut last) = (flags.as_chunks::<8>(), [0; 8]);
        last[..rest.len()].copy_from_slice(rest);
        let mut bits = Vec::with_capacity(whole.len() + 1);
        bits.extend(whole.iter().map(pack));
        bits.push(pack(&last));
        bits.into()
    }
}
