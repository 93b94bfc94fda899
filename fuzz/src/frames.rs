//! Formatter frames. An input is a framing, the length of a piece, and a buffer.

use cstrace_decode::frames::{self, Deformatter, FrameSink, Framing, Marker};
use cstrace_encode::frames as encode;

use crate::Target;
use crate::units::{Protocol, Unit};

pub struct Frames;

#[derive(Debug, PartialEq)]
enum Found {
    Data(Option<u8>, Vec<u8>),
    Marker(u64, Marker),
}

#[derive(Default)]
struct Runs(Vec<Found>);

impl FrameSink for Runs {
    fn data(&mut self, _: u64, id: Option<u8>, bytes: &[u8]) {
        match self.0.last_mut() {
            Some(Found::Data(last, run)) if *last == id => run.extend(bytes),
            _ => self.0.push(Found::Data(id, bytes.to_vec())),
        }
    }

    fn marker(&mut self, offset: u64, marker: Marker) {
        // These are data under a reserved ID, and have the offset of the run that holds them.
        let in_run = matches!(marker, Marker::Trigger(_) | Marker::Flush);
        self.0.push(Found::Marker(if in_run { 0 } else { offset }, marker));
    }
}

impl Target for Frames {
    fn seeds(&self) -> Vec<Vec<u8>> {
        let units = Unit::all(Protocol::Itm);
        let seeds = (0..4).flat_map(|seed| {
            let sources = [(1, &units[seed].stream[..]), (2, &units[seed + 4].stream[..])];
            let mut memory = encode::interleave(seed as u64, &sources[..1 + seed % 2]);
            let mut last = usize::MAX;
            let hsync = |at| std::mem::replace(&mut last, at) != at && at % 11 == 0;
            let port = encode::trace_port(&memory, 1 + 3 * seed, hsync);
            let (probe, unsynced) = (encode::dstream(&port), memory[seed..].to_vec());
            memory.extend(encode::Formatter::new().barrier().push(3, b"x").trigger().finish());
            let slipped = [&memory, &port].map(|buffer| {
                let middle = buffer.len() / 2;
                [&buffer[..middle], &buffer[middle + 1 + seed..]].concat()
            });
            let buffers = [memory, port, probe, unsynced].into_iter().chain(slipped);
            let buffers = buffers.zip([0, 1, 2, 3, 5, 6]);
            buffers.map(|(buffer, framing)| [vec![framing, 6], buffer].concat())
        });
        seeds.collect()
    }

    fn run(&self, input: &[u8]) {
        let [framing, piece, buffer @ ..] = input else { return };
        let mends = framing % 10 >= 5;
        let framing = match framing % 5 {
            0 => Framing::Memory,
            1 => Framing::Port,
            2 => Framing::Dstream,
            3 => Framing::Unsynced { first: None },
            _ => Framing::Unsynced { first: Some(framing / 5) },
        };
        let split = |piece: usize| {
            let mut runs = Runs::default();
            let mut deformatter = match framing {
                Framing::Memory if mends => {
                    Deformatter::mending(buffer.len() as u64, [1, 2]).ending_with(buffer)
                }
                _ if mends => Deformatter::mending_port(framing, [1, 2]),
                _ => Deformatter::new(framing),
            };
            buffer.chunks(piece).for_each(|piece| deformatter.push(piece, &mut runs));
            deformatter.finish(&mut runs);
            runs.0
        };
        assert_eq!(split(usize::MAX), split(usize::from(*piece) + 1));
        if piece % 16 == 0 {
            _ = (Framing::detect(buffer), frames::is_memory(buffer));
            frames::alignments(buffer, piece % 32 == 0);
        }
    }
}
