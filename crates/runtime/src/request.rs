//! Why what a person asked for, from the command line, was not done.

use crate::ApiError;

/// A request that was refused, or did not get through.
#[derive(Debug, thiserror::Error)]
pub enum RequestError {
    /// It cannot be done as things stand. The text says why, and what to do instead.
    #[error("{0}")]
    Refused(String),
    /// A call to the API server failed.
    #[error(transparent)]
    Api(#[from] ApiError),
}

impl From<String> for RequestError {
    fn from(refusal: String) -> Self {
        Self::Refused(refusal)
    }
}
