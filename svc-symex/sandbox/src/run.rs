//! The methods that start a [`Command`].

use std::sync::atomic::AtomicBool;

use crate::{Backend, Child, Command, Error, Output, capture};

impl Command {
    /// Starts the program and returns once it is running.
    pub fn spawn(&self) -> Result<Child, Error> {
        Child::spawn(self, self.chosen_backend()?, &[])
    }

    /// Runs the program to its end on `stdin`, and captures its output.
    pub fn run(&self, stdin: &[u8]) -> Result<Output, Error> {
        self.run_cancellable(stdin, &AtomicBool::new(false))
    }

    /// Like [`run`](Self::run), but kills the program soon after `cancel` is set.
    pub fn run_cancellable(&self, stdin: &[u8], cancel: &AtomicBool) -> Result<Output, Error> {
        capture::run(self, self.chosen_backend()?, stdin, cancel)
    }

    fn chosen_backend(&self) -> Result<Backend, Error> {
        self.backend.map_or_else(Backend::detect, Ok)
    }
}
