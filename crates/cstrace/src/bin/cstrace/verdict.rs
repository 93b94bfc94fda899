//! How every decoding command ends.

use cstrace::Capture;
use cstrace::analysis::Loss;

use crate::{Failure, text};

/// Reports the [verdict](cstrace::verdict::judge).
pub fn give(
    capture: &Capture,
    losses: &[Loss],
    empty: Option<&str>,
    strict: bool,
) -> Result<(), Failure> {
    let lost = cstrace::verdict::judge(capture, losses, empty, strict)?;
    lost.into_iter().for_each(text::warn);
    Ok(())
}
