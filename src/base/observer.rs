//! How long stages report progress.

/// Receives progress and warnings, from any thread. Every method does nothing by default.
pub trait Observer: Sync {
    /// A stage of `total` steps begins, and the previous one has ended.
    fn stage(&self, _name: &str, _total: usize) {}

    /// `steps` more steps of the current stage are done.
    fn advance(&self, _steps: usize) {}

    /// Something that the user should know. The same text is stored with the result.
    fn warn(&self, _message: &str) {}
}

/// An [`Observer`] that shows nothing.
#[derive(Clone, Copy, Debug, Default)]
pub struct Silent;

impl Observer for Silent {}
