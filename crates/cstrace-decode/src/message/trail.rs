//! What an [`Automaton`](super::automaton::Automaton) has marked, gathered with few branches.

/// Marks a byte at which the packets stop being sound.
pub(crate) const STOP: u16 = 1;
/// Marks a packet that the interpreter must see.
pub(crate) const NOTABLE: u16 = 2;
/// Marks what [`Trail::note_survivors`] found. A trail ends before any [`STOP`], so its bit is free.
const SURVIVOR: u16 = STOP;

/// The most bytes in a trail.
pub(crate) const LONGEST: usize = CHUNK * CHUNKS;
pub(super) const CHUNK: usize = 64;
const CHUNKS: usize = 137;

/// Evaluates an expression with the widest vectors that the processor has. The code is the same either way.
macro_rules! widely {
    ($work:expr) => {
        with_widest_vectors(
            #[inline(always)]
            || $work,
        )
    };
}

#[inline(always)]
#[allow(unsafe_code)]
fn with_widest_vectors<T>(work: impl FnOnce() -> T) -> T {
    #[cfg(target_arch = "x86_64")]
    if std::is_x86_feature_detected!("avx512bw") {
        #[target_feature(enable = "avx512bw")]
        fn with_avx512<T>(work: impl FnOnce() -> T) -> T {
            work()
        }
        // SAFETY: the processor has AVX-512BW.
        return unsafe { with_avx512(work) };
    } else if std::is_x86_feature_detected!("avx2") {
        #[target_feature(enable = "avx2")]
        fn with_avx2<T>(work: impl FnOnce() -> T) -> T {
            work()
        }
        // SAFETY: the processor has AVX2.
        return unsafe { with_avx2(work) };
    }
    work()
}

/// Room for a trail.
#[repr(align(64))]
pub struct Room {
    pub(super) steps: [u16; LONGEST],
    low_bytes: [[u8; CHUNK]; CHUNKS],
}

impl Room {
    #[inline(always)]
    pub(super) fn new() -> Self {
        Self { steps: [0; _], low_bytes: [[0; _]; _] }
    }
}

/// The step at each byte of some whole packets.
pub(crate) struct Trail<'a> {
    /// The last is filled up with zeros.
    chunks: &'a [[u16; CHUNK]],
    /// The low byte of each step, of which a vector holds twice as many.
    low_bytes: &'a mut [[u8; CHUNK]],
    len: usize,
    /// At least the marks that occur in each chunk, and in all.
    marks_by_chunk: [u16; CHUNKS],
    marks: u16,
}

impl<'a> Trail<'a> {
    /// The first `len` steps in `room`, up to the last before any [`STOP`] that has no bit of `state`.
    pub(super) fn new(room: &'a mut Room, len: usize, state: u16) -> Self {
        widely!(Self::gather(room, len, state))
    }

    #[inline(always)]
    fn gather(room: &'a mut Room, len: usize, state: u16) -> Self {
        let Room { steps, low_bytes } = room;
        let (mut marks_by_chunk, mut sound) = ([0; CHUNKS], len);
        let chunks = steps[..len].as_chunks::<CHUNK>().0.iter().zip(low_bytes.iter_mut());
        for (number, ((chunk, low), marks)) in chunks.zip(&mut marks_by_chunk).enumerate() {
            *low = chunk.map(|step| step as u8);
            *marks = chunk.iter().fold(0, |marks, step| marks | step);
            if *marks & STOP != 0 {
                sound = CHUNK * number + chunk.iter().take_while(|&step| step & STOP == 0).count();
                break;
            }
        }
        let len = steps[..sound].iter().rposition(|step| step & state == 0).map_or(0, |at| at + 1);
        let steps = &mut steps[..len.next_multiple_of(CHUNK)];
        let low_bytes = &mut low_bytes[..steps.len() / CHUNK];
        steps[len..].fill(0);
        low_bytes.as_flattened_mut()[len..].fill(0);
        let marks = marks_by_chunk.iter().fold(0, |all, marks| all | marks);
        Self { chunks: steps.as_chunks().0, low_bytes, len, marks_by_chunk, marks }
    }

    #[inline(always)]
    pub fn steps(&self) -> &[u16] {
        &self.chunks.as_flattened()[..self.len]
    }

    /// How many bytes have any of `MARKS`, which lie in the low byte.
    #[inline(never)]
    pub fn count<const MARKS: u16>(&self) -> u32 {
        if self.marks & MARKS == 0 {
            return 0;
        }
        // Those that have none are an instruction cheaper to count.
        let unmarked = widely!(column_sums(self.low_bytes, |it| (it & MARKS as u8 == 0).into()));
        (CHUNK * self.low_bytes.len()) as u32 - unmarked
    }

    /// The sum of the small numbers in the bits of `FIELD`, which lie in the low byte.
    #[inline(never)]
    pub fn sum<const FIELD: u16>(&self) -> u32 {
        let sum = |chunks| widely!(column_sums(chunks, |marks| marks & FIELD as u8));
        let fitting = usize::from(u8::MAX / FIELD as u8);
        self.low_bytes.chunks(fitting).map(sum).sum::<u32>() >> FIELD.trailing_zeros()
    }

    /// Makes [`NOTABLE`] each packet with a rank in the bits of `field`, unless a later one has
    /// at least that rank, and so overwrites all that it sets.
    pub fn note_survivors(&mut self, field: u16) {
        let (mut rank, mut end) = (0, self.chunks.len());
        while self.marks & field > rank
            && let Some(number) =
                self.marks_by_chunk[..end].iter().rposition(|it| it & field > rank)
        {
            let chunk = &self.chunks[number];
            let highest = widely!(chunk.iter().fold(0, |most: u16, step| most.max(step & field)));
            let mut steps = chunk.iter();
            while rank < highest
                && let Some(at) = steps.rposition(|step| step & field > rank)
            {
                self.marks_by_chunk[number] |= NOTABLE;
                self.low_bytes[number][at] |= (NOTABLE | SURVIVOR) as u8;
                rank = chunk[at] & field;
            }
            end = number;
        }
    }

    #[inline(always)]
    pub fn is_survivor(&self, at: usize) -> bool {
        self.low_bytes.as_flattened()[at] & SURVIVOR as u8 != 0
    }

    /// Calls `visit` with the place of each [`NOTABLE`] byte, in order.
    #[inline(always)]
    pub fn each_notable(&self, mut visit: impl FnMut(usize)) {
        let mut found = [(0, 0); CHUNKS];
        let len = self.find_notable(&mut found);
        // How many a chunk holds is unpredictable, so one loop takes those of all chunks.
        let mut next = 0;
        while let Some((number, bits)) = found[..len].get_mut(next) {
            let at = CHUNK * *number + bits.trailing_zeros() as usize;
            *bits &= *bits - 1;
            next += usize::from(*bits == 0);
            visit(at);
        }
    }

    /// Lists the chunks with notable bytes: the number of each, and a bit for each byte.
    fn find_notable(&self, found: &mut [(usize, u64); CHUNKS]) -> usize {
        let mut len = 0;
        for (number, marks) in self.marks_by_chunk[..self.chunks.len()].iter().enumerate() {
            found[len].0 = number;
            len += usize::from(marks & NOTABLE != 0);
        }
        for (number, bits) in &mut found[..len] {
            *bits = notable_bits(&self.low_bytes[*number]);
        }
        // The last chunk may have had its only ones past the end.
        len - usize::from(len != 0 && found[len - 1].1 == 0)
    }
}

/// Adds up `value` of every byte. The sum for each place in a chunk must fit in a byte.
#[inline(always)]
fn column_sums(chunks: &[[u8; CHUNK]], value: impl Fn(u8) -> u8) -> u32 {
    let mut sums = [0u8; CHUNK];
    for chunk in chunks {
        sums = std::array::from_fn(|at| sums[at].wrapping_add(value(chunk[at])));
    }
    sums.iter().map(|&sum| u16::from(sum)).sum::<u16>().into()
}

#[inline(always)]
fn notable_bits(marks: &[u8; CHUNK]) -> u64 {
    /// Multiplying by this gathers the lowest bit of each byte in the top byte.
    const GATHER: u64 = 0x0102_0408_1020_4080;
    marks.as_chunks().0.iter().rev().fold(0, |bits, &word| {
        let flags = u64::from_le_bytes(word) >> NOTABLE.ilog2() & (u64::MAX / 0xff);
        bits << 8 | flags.wrapping_mul(GATHER) >> 56
    })
}
