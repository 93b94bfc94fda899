//! OpenCSD's view of trace, as a thin adapter over the cstrace engine.
//!
//! [`lister`] takes the flags of `trc_pkt_lister` and prints its listing. The other modules are
//! what it shares with the C library in `cstrace-opencsd-c`: a [`demux::Demux`] splits frames, a
//! [`channel::Channel`] decodes each source, and [`packet`] and [`element`] hold the results.

pub mod channel;
pub mod demux;
pub mod element;
pub mod lister;
pub mod packed;
pub mod packet;
