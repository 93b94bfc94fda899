//! Searches that stay quick in the zeros and ones that fill unused memory.

use memchr::{memchr, memmem, memrchr};

const STRIDE: usize = 32;

/// How many times `bytes` start with `byte`.
pub(crate) fn leading(bytes: &[u8], byte: u8) -> usize {
    let whole = STRIDE * bytes.as_chunks().0.iter().take_while(|&it| *it == [byte; STRIDE]).count();
    whole + bytes[whole..].iter().take_while(|&&it| it == byte).count()
}

/// How many times `bytes` end with `byte`.
pub(crate) fn trailing(bytes: &[u8], byte: u8) -> usize {
    let chunks = bytes.as_rchunks().1.iter().rev();
    let whole = STRIDE * chunks.take_while(|&it| *it == [byte; STRIDE]).count();
    whole + bytes[..bytes.len() - whole].iter().rev().take_while(|&&it| it == byte).count()
}

/// Where `sync` first starts. Its last byte is the rare one.
pub(crate) fn first_sync(bytes: &[u8], sync: &[u8]) -> Option<usize> {
    let from = (memchr(*sync.last()?, bytes)? + 1).saturating_sub(sync.len());
    Some(from + memmem::find(&bytes[from..], sync)?)
}

/// Where `sync` last starts. Its last byte is the rare one.
pub(crate) fn last_sync(bytes: &[u8], sync: &[u8]) -> Option<usize> {
    memmem::rfind(&bytes[..=memrchr(*sync.last()?, bytes)?], sync)
}
