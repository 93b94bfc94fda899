//! What a user is told at the end of a decode.

use crate::analysis::ordered::Filter;
use crate::analysis::{Loss, counted, grouped};
use crate::{Capture, Error};

/// Why a result is empty, for when no loss explains it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Empty<'a> {
    /// No instruction was decoded.
    NoExecution,
    /// None of them passes the filter.
    Filtered,
    /// A reason of the caller's own.
    Because(&'a str),
}

impl<'a> Empty<'a> {
    /// For when no instruction was decoded under `filter`.
    pub fn under(filter: &Filter) -> Self {
        if filter.is_empty() { Self::NoExecution } else { Self::Filtered }
    }

    fn reason(self) -> &'a str {
        match self {
            Self::NoExecution => "its trace reports no execution",
            Self::Filtered => "no execution passes the filters",
            Self::Because(reason) => reason,
        }
    }
}

/// Gives `losses` in one line, if there are any. That is a failure under `strict`, and so is an
/// `empty` result, and so is [wrong code](refuse_wrong_code).
pub fn reach(
    capture: &Capture,
    losses: &[Loss],
    empty: Option<Empty<'_>>,
    strict: bool,
) -> Result<Option<String>, Error> {
    capture.verify_images()?;
    refuse_wrong_code(capture, losses)?;
    let failure = match (summary(losses), empty) {
        (Some(lost), Some(empty)) => {
            let lead = match empty {
                Empty::Filtered => format!("{}, but some can lie in", empty.reason()),
                _ => "nothing was decoded:".to_owned(),
            };
            format!("{lead} {lost}. {}", losses[0].advice).trim_end().to_owned()
        }
        (None, _) if capture.trace_bytes() == 0 => {
            "holds no trace: its buffers are empty".to_owned()
        }
        (None, Some(empty)) => empty.reason().to_owned(),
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

/// [`reach`], with the reason as text.
#[deprecated = "use `reach`"]
pub fn judge(
    capture: &Capture,
    losses: &[Loss],
    empty: Option<&str>,
    strict: bool,
) -> Result<Option<String>, Error> {
    let typed = |reason| match reason == Empty::Filtered.reason() {
        true => Empty::Filtered,
        false => Empty::Because(reason),
    };
    reach(capture, losses, empty.map(typed), strict)
}

/// [`Empty::under`] as text.
#[deprecated = "use `Empty::under`"]
pub fn why_empty(filter: &Filter) -> &'static str {
    Empty::under(filter).reason()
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    #[allow(deprecated)]
    fn a_reason_as_text_gives_the_same_verdict() {
        let folder = tempfile::tempdir().unwrap();
        // Not as outputs, which another test in this process abandons.
        for (name, bytes) in crate::demo::files() {
            std::fs::write(folder.path().join(name), bytes).unwrap();
        }
        let capture = Capture::open(folder.path(), &Default::default()).unwrap();
        let losses = [Loss { cause: "overflow", count: 1, ..Loss::default() }];
        for (filter, expected) in [
            (Filter::default(), "nothing was decoded: 1 gap (1 overflow)."),
            (
                Filter { pids: vec![1], ..Filter::default() },
                "no execution passes the filters, but some can lie in 1 gap (1 overflow).",
            ),
        ] {
            let typed = reach(&capture, &losses, Some(Empty::under(&filter)), false);
            let as_text = judge(&capture, &losses, Some(why_empty(&filter)), false);
            assert_eq!([typed.unwrap_err().cause, as_text.unwrap_err().cause], [expected; 2]);
        }
    }
}
