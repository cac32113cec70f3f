//! What stands in for a process where none can be confined.

use std::convert::Infallible;

use crate::{Ending, Launch, Pipes, StartError};

/// A confined process, of which this build has none.
pub struct Process(Infallible);

impl Process {
    /// Fails, with the reason.
    pub async fn start(_: Launch) -> Result<(Self, Pipes), StartError> {
        Err(Self::system_id().expect_err("there is none"))
    }

    /// Fails, with the reason.
    pub fn system_id() -> Result<String, StartError> {
        let (problem, remedy) = if cfg!(target_os = "linux") {
            (
                "this build of Toolyard lacks the `processes` feature",
                "build it with that feature",
            )
        } else {
            (
                "a process can be confined only on Linux",
                "use a component, or run Toolyard under WSL 2 or in a Linux VM",
            )
        };
        Err(StartError::Unconfinable {
            problem: problem.into(),
            remedy,
        })
    }

    /// There is nothing to kill.
    pub fn kill(&self) {
        match self.0 {}
    }

    /// There is nothing to wait for.
    pub async fn ended(&self) -> Ending {
        match self.0 {}
    }
}
