//! What a user is told at the end of a decode.

use crate::analysis::ordered::Filter;
use crate::analysis::{Loss, counted, grouped};
use crate::{Capture, Error};

const FILTERED: &str = "no execution passes the filters";

/// Gives `losses` in one line, if there are any. That is a failure under `strict`, and so is an
/// `empty` result, which comes with the reason to give if there is no other, and so is
/// [wrong code](refuse_wrong_code).
pub fn judge(
    capture: &Capture,
    losses: &[Loss],
    empty: Option<&str>,
    strict: bool,
) -> Result<Option<String>, Error> {
    capture.verify_images()?;
    refuse_wrong_code(capture, losses)?;
    let failure = match (summary(losses), empty) {
        (Some(lost), Some(reason)) => {
            let lead = match reason {
                FILTERED => format!("{FILTERED}, but some can lie in"),
                _ => "nothing was decoded:".to_owned(),
            };
            format!("{lead} {lost}. {}", losses[0].advice).trim_end().to_owned()
        }
        (None, _) if capture.trace_bytes() == 0 => {
            "holds no trace: its buffers are empty".to_owned()
        }
        (None, Some(reason)) => reason.to_owned(),
        (Some(lost), None) if strict => lost,
        (lost, None) => return Ok(lost),
    };
    Err(Error::new(capture.path(), failure))
}

/// Fails if `losses` [discredit](Loss::discredits) a file, since its counts would be wrong.
pub fn refuse_wrong_code(capture: &Capture, losses: &[Loss]) -> Result<(), Error> {
    let Some(Loss { file: Some(file), count, advice, .. }) = losses.iter().find(|it| it.discredits)
    else {
        return Ok(());
    };
    let times = counted(*count, "time");
    let cause =
        format!("contradicts {file} {times}. {advice} To leave it out, name the others with --dso");
    Err(Error::new(capture.path(), cause))
}

/// What to say when no instruction was decoded.
pub fn why_empty(filter: &Filter) -> &'static str {
    match filter.is_empty() {
        true => "its trace reports no execution",
        false => FILTERED,
    }
}

/// The losses in one line, if there are any.
fn summary(gaps: &[Loss]) -> Option<String> {
    let mut causes: Vec<(&str, u64)> = Vec::new();
    for loss in gaps {
        match causes.iter_mut().find(|(cause, _)| *cause == loss.cause) {
            Some((_, count)) => *count += loss.count,
            None => causes.push((loss.cause, loss.count)),
        }
    }
    let total = causes.iter().map(|(_, count)| count).sum();
    let causes: Vec<_> =
        causes.iter().map(|(cause, count)| format!("{} {cause}", grouped(*count))).collect();
    (total != 0).then(|| format!("{} ({})", counted(total, "gap"), causes.join(", ")))
}
