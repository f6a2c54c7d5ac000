//! The ways in which work ends early.

use crate::base::error::Error;

/// Why work came to no conclusion. A resume takes it up again.
#[derive(Debug)]
pub enum Halt {
    /// It needs the answer to a question.
    Waiting,
    /// The run was told to stop, or has reached its budget.
    Stopped,
    /// flow itself failed, as when the disk is full.
    Error(Error),
}

/// Why an action went no further.
pub enum Abort {
    Halt(Halt),
    /// The phase fails with this error, and another try would fail in the same way.
    Fail(String),
}

impl Halt {
    fn severity(&self) -> u8 {
        match self {
            Self::Waiting => 0,
            Self::Stopped => 1,
            Self::Error(_) => 2,
        }
    }
}

impl From<Error> for Halt {
    fn from(error: Error) -> Self {
        Self::Error(error)
    }
}

impl<T: Into<Halt>> From<T> for Abort {
    fn from(halt: T) -> Self {
        Self::Halt(halt.into())
    }
}

/// Collects the halts of work that ran side by side. The most severe one is reported, and of
/// several errors the first, since that is most likely the cause of the others.
#[derive(Default)]
pub struct Halts(Option<Halt>);

impl Halts {
    pub fn add(&mut self, halt: Halt) {
        let is_more_severe = |known: &Halt| halt.severity() > known.severity();
        if self.0.as_ref().is_none_or(is_more_severe) {
            self.0 = Some(halt);
        }
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_none()
    }

    pub fn into_result(self) -> Result<(), Halt> {
        self.0.map_or(Ok(()), Err)
    }
}

/// All the values, or else the most severe halt.
pub fn all_or_halt<T>(results: impl IntoIterator<Item = Result<T, Halt>>) -> Result<Vec<T>, Halt> {
    let mut values = Vec::new();
    let mut halts = Halts::default();
    for result in results {
        match result {
            Ok(value) => values.push(value),
            Err(halt) => halts.add(halt),
        }
    }
    halts.into_result()?;
    Ok(values)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_stop_is_reported_before_a_wait() {
        let halts = [Halt::Waiting, Halt::Stopped, Halt::Waiting];
        assert!(matches!(
            all_or_halt::<()>(halts.map(Err)),
            Err(Halt::Stopped)
        ));
    }

    #[test]
    fn the_first_error_is_reported() {
        let halts = [
            Halt::Stopped,
            Error::new("first").into(),
            Error::new("second").into(),
        ];
        let reported = all_or_halt::<()>(halts.map(Err));
        assert!(matches!(reported, Err(Halt::Error(error)) if error.message == "first"));
    }
}
