//! The memory that the recorder shares with QEMU. The plugin is built from this file too.
//!
//! Shared memory outlives a crash, is inherited over `fork`, and needs no descriptor that the
//! program could close. It is sparse: only what is touched takes room.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU32, AtomicU64};

/// The most threads that can be traced at once.
pub const THREADS: usize = 2048;
/// The events that a thread can be ahead of the recorder.
pub const RING: usize = 1 << 16;
const ARENA: usize = 1 << 26;

/// All zeros is a valid value, and so is anything else.
#[repr(C)]
pub struct Channel {
    /// The recorder's process ID, or zero once it has stopped listening.
    pub recorder: AtomicU32,
    /// Whether the plugin was loaded.
    pub connected: AtomicU32,
    /// Whether anything went untraced for want of a slot or of room in the arena.
    pub overflowed: AtomicU32,
    /// No slot from this one on has been claimed.
    pub slots_used: AtomicU32,
    /// Counts system calls in all threads, which puts them in order.
    pub stamp: AtomicU64,
    arena_used: AtomicU64,
    pub slots: [Slot; THREADS],
    pub rings: [[AtomicU64; RING]; THREADS],
    /// Records that never change: blocks, mappings and names.
    arena: [AtomicU64; ARENA],
}

/// One thread. It owns the ring of the same index.
#[repr(C, align(128))]
pub struct Slot {
    /// Zero while the slot is free.
    pub tid: AtomicU32,
    pub pid: AtomicU32,
    pub parent_pid: AtomicU32,
    pub parent_tid: AtomicU32,
    /// A [`Progress`] through the latest block.
    pub progress: AtomicU32,
    /// Signals 1 to 32, a bit each, that it blocked when QEMU last caught one.
    pub blocked: AtomicU32,
    /// Events written.
    pub head: AtomicU64,
    /// Events read.
    pub tail: AtomicU64,
}

/// The index of the latest instruction begun, among those that can fault and the block's last.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Progress(pub u16);

impl Progress {
    /// Added when that instruction's memory access faults.
    pub const FAULTED: u16 = 1 << 15;

    pub fn index(self) -> usize {
        (self.0 & !Self::FAULTED).into()
    }

    pub fn has_faulted(self) -> bool {
        self.0 & Self::FAULTED != 0
    }
}

/// How a thread got to a block.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Arrival {
    Ordinary,
    /// It looks like the delivery of a signal from outside.
    Signal,
    /// It looks like the delivery of a signal that instructions raise.
    Fault,
}

/// What a thread does between user code.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kernel {
    Start,
    Call,
    Return,
    SignalReturn,
    Exec,
    Exit,
}

/// One entry of a ring.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Event {
    /// A block begins. Its record holds its address, its mapping's record, its number of
    /// instructions and its code. `before` is about the block before.
    ///
    /// A mapping's record holds its start, its end, its offset in its file and that file's path;
    /// or for anonymous memory, [`ANONYMOUS`] and a copy of the code.
    Block {
        record: u32,
        before: Progress,
        arrival: Arrival,
    },
    Kernel {
        kind: Kernel,
        stamp: u64,
    },
    /// The thread takes the name in this record.
    Name {
        record: u32,
    },
}

pub const ANONYMOUS: u64 = u64::MAX;

impl Event {
    #[inline]
    pub fn pack(self) -> u64 {
        match self {
            Self::Block { record, before, arrival } => {
                arrival as u64 | u64::from(before.0) << 8 | u64::from(record) << 32
            }
            Self::Name { record } => 3 | u64::from(record) << 32,
            Self::Kernel { kind, stamp } => (4 + kind as u64) | stamp << 8,
        }
    }

    #[inline]
    pub fn unpack(word: u64) -> Option<Self> {
        use Kernel::{Call, Exec, Exit, Return, SignalReturn, Start};
        let (tag, record) = (usize::from(word as u8), (word >> 32) as u32);
        Some(match tag {
            0..3 => {
                let arrival = [Arrival::Ordinary, Arrival::Signal, Arrival::Fault][tag];
                Self::Block { record, before: Progress((word >> 8) as u16), arrival }
            }
            3 => Self::Name { record },
            _ => {
                let kind = *[Start, Call, Return, SignalReturn, Exec, Exit].get(tag - 4)?;
                Self::Kernel { kind, stamp: word >> 8 }
            }
        })
    }
}

impl Channel {
    /// The words before a record's bytes: three fields and a length.
    pub const HEADER: usize = 4;

    /// Adds a record, and gives its index. `None` if the arena is full.
    pub fn put(&self, fields: [u64; 3], bytes: &[u8]) -> Option<u32> {
        let size = Self::HEADER + bytes.len().div_ceil(8);
        let start = self.arena_used.fetch_add(size as u64, Relaxed) as usize;
        let Some(cells) = self.arena.get(start..start + size) else {
            self.overflowed.store(1, Relaxed);
            return None;
        };
        let packed = bytes
            .chunks(8)
            .map(|chunk| chunk.iter().rev().fold(0, |word, &byte| word << 8 | u64::from(byte)));
        let words = fields.into_iter().chain([bytes.len() as u64]).chain(packed);
        cells.iter().zip(words).for_each(|(cell, word)| cell.store(word, Relaxed));
        Some(start as u32)
    }

    /// A record's fields and bytes. `None` if there can be no such record.
    pub fn get(&self, record: u32) -> Option<([u64; 3], Vec<u8>)> {
        let (header, rest) = self.arena.get(record as usize..)?.split_first_chunk()?;
        let [a, b, c, length] = <[_; Self::HEADER]>::each_ref(header).map(|it| it.load(Relaxed));
        let cells = rest.get(..length.div_ceil(8) as usize)?.iter();
        let bytes = cells.flat_map(|cell| cell.load(Relaxed).to_le_bytes()).take(length as usize);
        Some(([a, b, c], bytes.collect()))
    }

    /// The first field of a record.
    #[inline]
    pub fn first_field(&self, record: u32) -> u64 {
        self.arena[record as usize % ARENA].load(Relaxed)
    }
}
