//! What the tests share.

use cstrace_decode::etm4::Decoder;
use cstrace_decode::{BlockCache, Memory, Policy, Sink};
use cstrace_encode::etm4 as encode;
use cstrace_encode::program::{Execution, Options};

pub use crate::common::{Events, Processes, cut, decoder_config, seeded};

/// A random program, run and traced under a random configuration.
pub struct Case {
    pub run: Execution,
    pub config: encode::Config,
    pub stream: Vec<u8>,
}

impl Case {
    pub fn new(seed: u64, options: &Options) -> Self {
        Self::with(seed, options, |_| {})
    }

    pub fn with(seed: u64, options: &Options, adjust: impl FnOnce(&mut encode::Config)) -> Self {
        let run = Execution::random(seed, options);
        let mut config = encode::Config::random(seed, options);
        adjust(&mut config);
        let stream = encode::encode(&config, &run.steps, Some(seed));
        Self { run, config, stream }
    }

    pub fn cache(&self) -> BlockCache<Processes<'_>> {
        Processes::cache(&self.run)
    }

    pub fn decoder(&self, policy: Policy) -> Decoder {
        Decoder::new(&decoder_config(&self.config), policy)
    }

    pub fn decode<'a, S: Sink + Default>(&self, pieces: impl IntoIterator<Item = &'a [u8]>) -> S {
        decode(self.decoder(Policy::default()), pieces, &mut self.cache())
    }
}

pub fn decode<'a, S: Sink + Default>(
    mut decoder: Decoder,
    pieces: impl IntoIterator<Item = &'a [u8]>,
    cache: &mut BlockCache<dyn Memory + '_>,
) -> S {
    let mut sink = S::default();
    for piece in pieces {
        assert_eq!(decoder.decode(piece, cache, &mut sink), piece.len());
    }
    decoder.finish(cache, &mut sink);
    sink
}
