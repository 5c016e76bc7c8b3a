//! What every stage shares: errors and the progress observer.

mod digits;
mod error;
pub mod limits;
mod names;
mod observer;

pub use digits::significant;
pub(crate) use error::note_problem;
pub use error::{Error, Result};
pub use names::UniqueNames;
pub use observer::{Observer, Silent};
