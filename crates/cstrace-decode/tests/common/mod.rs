//! What the tests of the instruction protocols share.

use std::collections::HashMap;

use cstrace_decode::{
    BlockCache, Code, Context, Event, Memory, Moment, Notes, Policy, Range, Regions, Sink, Stretch,
    Summary, View, etm4,
};
use cstrace_encode::etm4 as encode;
use cstrace_encode::program::{Execution, Image};
use proptest::test_runner::{self, RngSeed};

pub type Events = Vec<(u64, Event)>;

pub fn seeded(cases: u32) -> test_runner::Config {
    test_runner::Config {
        cases,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        max_shrink_iters: 0,
        ..Default::default()
    }
}

pub fn decoder_config(config: &encode::Config) -> etm4::Config {
    let r = config.registers();
    let registers = etm4::Registers {
        configr: r.configr,
        idr0: r.idr0,
        idr1: r.idr1,
        idr2: r.idr2,
        idr8: r.idr8,
        devarch: r.devarch,
    };
    etm4::Config::new(registers, config.core).unwrap()
}

/// Cuts `bytes` into pieces of the given lengths, repeated as often as needed.
pub fn cut<'a>(mut bytes: &'a [u8], lengths: &'a [usize]) -> impl Iterator<Item = &'a [u8]> {
    lengths.iter().cycle().map_while(move |&len| {
        (!bytes.is_empty()).then(|| bytes.split_off(..len.min(bytes.len())).unwrap())
    })
}

/// Processes that have different code at the same addresses.
pub struct Processes<'a> {
    run: &'a Execution,
    regions: Regions<'a>,
    /// Keeps its views apart from those of earlier runs in the same cache.
    generation: u64,
}

/// The code that a large cache starts with: branches to the next instruction.
const BALLAST: u64 = 0x7654 << 32;
const BRANCHES: [[u8; 4]; 64] = [0x1400_0001u32.to_le_bytes(); 64];

impl<'a> Processes<'a> {
    pub fn cache(run: &'a Execution) -> BlockCache<Self> {
        BlockCache::new(Self { run, regions: Regions::default(), generation: 0 })
    }

    /// A cache with so many blocks that it reads ahead, and has strides for only about `room`
    /// more, which is a multiple of 16.
    pub fn large_cache(run: &'a Execution, room: u64) -> BlockCache<Self> {
        let unit = encode::Config::ETM4;
        let mut writer = encode::Writer::new(&unit);
        writer.start(BALLAST, cstrace_encode::Context::AARCH64);
        for _ in room / 16..1 << 14 {
            writer.atoms("EEEEEEEEEEEEEEEE");
        }
        let (mut cache, mut sums) = (Self::cache(run), Sums::default());
        let mut decoder = etm4::Decoder::new(&decoder_config(&unit), Policy::default());
        decoder.decode(writer.bytes(), &mut cache, &mut sums);
        assert_eq!(sums.taken_branches, (1 << 18) - room);
        cache
    }

    pub fn replace(&mut self, run: &'a Execution) {
        (self.run, self.generation) = (run, self.generation + 1);
    }
}

impl Memory for Processes<'_> {
    fn view(&mut self, context: &Context, _: Moment) -> View {
        // The generator gives process n the context ID 1000 + n and the VMID 1 + n.
        let id = context.context_id.or(context.vmid.map(|vmid| vmid + 999)).unwrap_or(1000);
        View(self.generation << 32 | u64::from(id))
    }

    fn code(&mut self, view: View, address: u64) -> Code<'_> {
        if address >> 32 == BALLAST >> 32 && self.generation == 0 {
            return Code { bytes: BRANCHES.as_flattened(), image: None };
        }
        let visible = self
            .run
            .images
            .iter()
            .filter(|image| image.context_id.is_none_or(|id| id == view.0 as u32));
        self.regions = visible.map(|image| (image.address, &image.bytes[..])).collect();
        self.regions.code(view, address)
    }
}

/// Takes away some pieces of the code, or all of it, as `seed` has it.
pub fn lose_code(run: &mut Execution, seed: u64) {
    let (size, mut choices) = (64 << (seed >> 8 & 7), seed);
    let mut is_kept = || {
        choices = choices.rotate_right(3);
        choices & 7 < seed % 8
    };
    let pieces = run.images.iter().flat_map(|image| {
        let starts = (image.address..).step_by(size);
        let piece = |(bytes, address): (&[u8], _)| Image { address, bytes: bytes.into(), ..*image };
        image.bytes.chunks(size).zip(starts).map(piece)
    });
    run.images = pieces.filter(|_| is_kept()).collect();
}

pub fn assert_same<T: PartialEq + std::fmt::Debug>(got: &[T], expected: &[T]) {
    let same = got.iter().zip(expected).take_while(|(got, expected)| got == expected).count();
    let near = |all: &[T]| format!("{:x?}", &all[same.saturating_sub(1)..all.len().min(same + 2)]);
    assert!(
        got == expected,
        "they part at number {same}: got {}, expected {}",
        near(got),
        near(expected)
    );
}

#[derive(Debug, Default, PartialEq)]
pub struct Sums {
    instructions: u64,
    taken_branches: u64,
    others: Events,
}

impl Sink for Sums {
    fn event(&mut self, offset: u64, event: Event) {
        match event {
            Event::Range(range) => self.summary(range.into()),
            _ => self.others.push((offset, event)),
        }
    }

    fn takes_summaries(&self) -> bool {
        true
    }

    fn summary(&mut self, summary: Summary) {
        self.instructions += u64::from(summary.instructions);
        self.taken_branches += u64::from(summary.taken_branches);
    }
}

/// Events, less the offsets and contexts of ranges. It reads each stretch only once.
#[derive(Default)]
pub struct Remembered<const TALLIES: bool> {
    events: Events,
    known: HashMap<(usize, usize), Vec<Range>>,
}

impl<const TALLIES: bool> Remembered<TALLIES> {
    pub fn assert_is(&self, events: &Events) {
        let mut expected = Self::default();
        events.iter().for_each(|&(offset, event)| expected.event(offset, event));
        assert_same(&self.events, &expected.events);
    }
}

impl<const TALLIES: bool> Sink for Remembered<TALLIES> {
    fn event(&mut self, offset: u64, event: Event) {
        self.events.push(match event {
            Event::Range(range) => {
                (0, Event::Range(Range { context: Context::default(), ..range }))
            }
            _ => (offset, event),
        });
    }

    fn takes_tallies(&self) -> bool {
        TALLIES
    }

    fn takes_stretches(&self) -> bool {
        true
    }

    fn stretch(&mut self, stretch: Stretch<'_>) {
        let ranges = self.known.entry(stretch.key()).or_insert_with(|| stretch.ranges().collect());
        self.events.extend(ranges.iter().map(|&range| (0, Event::Range(range))));
    }

    fn swap_notes(&mut self, notes: &mut Notes) {
        let notes = notes.get_or_insert_with(|| Box::new(Self::default().known));
        std::mem::swap(&mut self.known, notes.downcast_mut().unwrap());
    }
}

/// Asks for a pause after every few events.
pub struct Small(pub Events, pub usize);

impl Sink for Small {
    fn event(&mut self, offset: u64, event: Event) {
        self.0.push((offset, event));
    }

    fn is_full(&self) -> bool {
        self.0.len() >= self.1
    }
}
