//! How every decoding command ends.

use cstrace::Capture;
use cstrace::analysis::Loss;
use cstrace::verdict::Empty;

use crate::{Failure, text};

/// Reports the [verdict](cstrace::verdict::reach).
pub fn give(
    capture: &Capture,
    losses: &[Loss],
    empty: Option<Empty<'_>>,
    strict: bool,
) -> Result<(), Failure> {
    let lost = cstrace::verdict::reach(capture, losses, empty, strict)?;
    lost.into_iter().for_each(text::warn);
    Ok(())
}

/// The same for a command that only saves the capture, which wrong code does not spoil.
pub fn give_for_copy(
    capture: &Capture,
    losses: &[Loss],
    empty: Option<Empty<'_>>,
) -> Result<(), Failure> {
    cstrace::verdict::refuse_wrong_code(capture, losses).unwrap_or_else(text::warn);
    let excuse = |loss: &Loss| Loss { discredits: false, ..loss.clone() };
    give(capture, &Vec::from_iter(losses.iter().map(excuse)), empty, false)
}
