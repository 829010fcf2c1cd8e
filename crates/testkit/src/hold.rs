//! Holds one call to a cloud's stand-in until the test lets it go.

use std::convert::Infallible;

use tokio::sync::oneshot;

use crate::eventually;

/// Where a call is held.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stage {
    /// Before it takes effect.
    Request,
    /// After that.
    Answer,
}

/// A call that is held, or will be. Dropping this loses the call, or its answer.
pub struct Hold {
    reached: oneshot::Receiver<()>,
    open: oneshot::Sender<()>,
}

impl Hold {
    /// Waits for the call.
    pub async fn reached(&mut self) {
        let arrival = async || Ok::<_, Infallible>((&mut self.reached).await);
        eventually("the call that is to be held", arrival).await.expect("the hold was replaced");
    }

    /// Lets it go on, even if its caller has died.
    pub fn release(self) {
        let _ = self.open.send(());
    }
}

/// The server's end of a [`Hold`].
pub(crate) struct Gate {
    pub stage: Stage,
    reached: oneshot::Sender<()>,
    opened: oneshot::Receiver<()>,
}

impl Gate {
    pub(crate) fn at(stage: Stage) -> (Self, Hold) {
        let ((arrive, reached), (open, opened)) = (oneshot::channel(), oneshot::channel());
        (Self { stage, reached: arrive, opened }, Hold { reached, open })
    }

    /// Whether the call goes on.
    pub(crate) async fn pass(self) -> bool {
        let _ = self.reached.send(());
        self.opened.await.is_ok()
    }
}
