//! ETMv4, ETE and frames, held against the encoder, which shares no logic with the decoder.

#[path = "../common/mod.rs"]
mod common;
mod damage;
mod frames;
mod harness;
mod mending;
mod round_trip;
mod scenario;
