//! Keeps standard input and output for a protocol alone.

use std::fs::File;
use std::io;
use std::os::fd::AsFd;

use crate::base::error::{Error, Result};

pub struct ProtocolStreams {
    pub input: File,
    pub output: File,
}

impl ProtocolStreams {
    /// Afterwards standard input is empty, and standard output leads to standard error. So neither
    /// flow nor a program that it starts can take a message away or write into one.
    pub fn take() -> Result<Self> {
        let take = || -> io::Result<Self> {
            let streams = Self {
                input: io::stdin().as_fd().try_clone_to_owned()?.into(),
                output: io::stdout().as_fd().try_clone_to_owned()?.into(),
            };
            rustix::stdio::dup2_stdin(File::open("/dev/null")?)?;
            rustix::stdio::dup2_stdout(io::stderr())?;
            Ok(streams)
        };
        take().map_err(|error| Error::caused_by("cannot use standard input and output", error))
    }
}
