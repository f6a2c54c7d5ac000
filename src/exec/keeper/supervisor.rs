//! Watches a keeper's running program: records its output, enforces its deadlines, and ends its
//! descendants.

use std::collections::HashSet;
use std::fs::File;
use std::io::{PipeReader, Read};
use std::os::fd::OwnedFd;
use std::process::Child;
use std::time::{Duration, Instant};

use humantime::format_duration;
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::io::Errno;
use rustix::process::{WaitOptions, wait};

use super::call_dir::CallDir;
use super::recorder::{OutputStream, ProgramExit, Recorder};
use super::{process_tree, signals};
use crate::base::error::Result;
use crate::base::masking::Masker;
use crate::exec::Secrets;
use crate::model::keeper::{Launch, Report};
use crate::model::{CancelReason, Failure, FailureKind, Limits};

/// How often the deadlines are tested, the live status is written and a cancellation is looked for.
const TICK: Duration = Duration::from_millis(100);
/// The most that one tick counts against a deadline. In a longer gap, the machine was asleep or the
/// keeper was stopped.
const MAX_TICK: Duration = Duration::from_millis(500);
/// How long a CLI may stay alive after the event that closes its answer.
const CLOSING_GRACE: Duration = Duration::from_secs(5);
/// How long a process has between SIGTERM and SIGKILL.
const TERM_GRACE: Duration = Duration::from_secs(2);
/// How long the keeper tries to end the descendants. One that outlasts this is stuck in the kernel,
/// or belongs to another user.
const KILL_TIMEOUT: Duration = Duration::from_secs(10);
/// How many reads empty the pipes at the end. There is a limit because some process that could not
/// be ended may go on writing.
const MAX_FINAL_READS: u32 = 64;
const READ_BUFFER_BYTES: usize = 64 << 10;

/// Watches `child` until it ends or must be ended, and reports how it went.
pub fn supervise(
    mut child: Child,
    signal_pipe: PipeReader,
    dir: &CallDir,
    launch: &Launch,
) -> Result<Report> {
    let mut pipes = Vec::new();
    if let Some(stdout) = child.stdout.take() {
        pipes.push(OutputPipe::new(OutputStream::Stdout, stdout));
    }
    if let Some(stderr) = child.stderr.take() {
        pipes.push(OutputPipe::new(OutputStream::Stderr, stderr));
    }
    let masker = Masker::new(Secrets::look_up(&launch.secrets, &launch.env).all());
    let mut supervisor = Supervisor {
        dir,
        recorder: Recorder::new(dir, &launch.reading, &masker),
        pipes,
        signal_pipe,
        program_pid: child.id() as i32,
        exit: None,
        has_children: true,
        buffer: vec![0; READ_BUFFER_BYTES],
    };
    let stop_cause = supervisor.wait_until_stop(launch.limits);
    // The descendants are ended even if recording has failed.
    supervisor.end_descendants();
    let stop_cause = stop_cause?;
    for _ in 0..MAX_FINAL_READS {
        if !supervisor.poll_output(Duration::ZERO)? {
            break;
        }
    }
    let exit = supervisor
        .exit
        .unwrap_or(ProgramExit::Signal(libc::SIGKILL));
    match stop_cause {
        StopCause::JudgedByOutput => supervisor.recorder.into_report(exit, None),
        StopCause::StayedAfterAnswer => supervisor.recorder.into_report(ProgramExit::SUCCESS, None),
        StopCause::Forced(failure) => supervisor.recorder.into_report(exit, Some(failure)),
    }
}

/// Why the keeper stopped waiting for its program.
enum StopCause {
    /// The program exited, or printed something after which it cannot succeed.
    JudgedByOutput,
    /// The program completed its answer but did not exit, which counts as an exit with code 0.
    StayedAfterAnswer,
    /// The program was cancelled, or missed a deadline.
    Forced(Failure),
}

/// The durations that deadlines are measured against. Time that the machine slept is left out.
#[derive(Default)]
struct Elapsed {
    total: Duration,
    since_output: Duration,
    since_answer: Duration,
}

impl Elapsed {
    fn missed_deadline(&self, limits: Limits) -> Option<Failure> {
        let message = if self.total >= limits.total {
            let limit = format_duration(limits.total);
            format!("it was still running after {limit} (`timeout`)")
        } else if let Some(idle) = limits.idle
            && self.since_output >= idle
        {
            let limit = format_duration(idle);
            format!("it printed nothing for {limit} (`idle_timeout`)")
        } else {
            return None;
        };
        Some(Failure::new(FailureKind::Timeout, message))
    }
}

/// The reading end of the program's standard output or standard error.
struct OutputPipe {
    stream: OutputStream,
    reader: File,
    is_closed: bool,
}

impl OutputPipe {
    fn new(stream: OutputStream, reader: impl Into<OwnedFd>) -> Self {
        Self {
            stream,
            reader: File::from(reader.into()),
            is_closed: false,
        }
    }
}

struct Supervisor<'a> {
    dir: &'a CallDir,
    recorder: Recorder<'a>,
    pipes: Vec<OutputPipe>,
    signal_pipe: PipeReader,
    program_pid: i32,
    /// None until the program has been reaped.
    exit: Option<ProgramExit>,
    /// Whether the keeper has any child left, counting the orphans that it adopted.
    has_children: bool,
    buffer: Vec<u8>,
}

impl Supervisor<'_> {
    fn wait_until_stop(&mut self, limits: Limits) -> Result<StopCause> {
        let mut elapsed = Elapsed::default();
        let mut next_tick = TICK;
        let mut last_poll = Instant::now();
        loop {
            let had_output = self.poll_output(TICK)?;
            let now = Instant::now();
            let step = (now - last_poll).min(MAX_TICK);
            last_poll = now;

            let has_answered = self.recorder.has_complete_answer();
            elapsed.total += step;
            elapsed.since_output += step;
            elapsed.since_answer += step;
            if had_output {
                elapsed.since_output = Duration::ZERO;
            }
            if !has_answered {
                elapsed.since_answer = Duration::ZERO;
            }

            // A program that fails after the keeper was told to stop counts as cancelled.
            let is_terminated = signals::is_terminated();
            let has_exited = self
                .exit
                .is_some_and(|exit| exit == ProgramExit::SUCCESS || !is_terminated);
            if has_exited || self.recorder.is_over_limit() || self.recorder.should_abort() {
                return Ok(StopCause::JudgedByOutput);
            }

            let mut cancel_reason = is_terminated.then_some(CancelReason::WithRun);
            if elapsed.total >= next_tick {
                next_tick = elapsed.total + TICK;
                self.recorder.publish_live_status();
                cancel_reason = cancel_reason.or_else(|| self.dir.cancel_reason());
            }
            let failure = match cancel_reason {
                Some(reason) => Some(reason.failure()),
                None => elapsed.missed_deadline(limits),
            };
            // A complete answer is kept, even if the call was cancelled or ran out of time.
            if has_answered && (failure.is_some() || elapsed.since_answer >= CLOSING_GRACE) {
                return Ok(StopCause::StayedAfterAnswer);
            }
            if let Some(failure) = failure {
                return Ok(StopCause::Forced(failure));
            }
        }
    }

    /// Waits for output or a signal, records the output, and reaps children. Says whether there was
    /// any output. `timeout` must be under a second.
    fn poll_output(&mut self, timeout: Duration) -> Result<bool> {
        self.pipes.retain(|pipe| !pipe.is_closed);
        let mut polled = vec![PollFd::new(&self.signal_pipe, PollFlags::IN)];
        for pipe in &self.pipes {
            polled.push(PollFd::new(&pipe.reader, PollFlags::IN));
        }
        let timeout = Timespec {
            tv_sec: 0,
            tv_nsec: timeout.subsec_nanos().into(),
        };
        while poll(&mut polled, Some(&timeout)) == Err(Errno::INTR) {}
        let is_ready = |descriptor: &PollFd| !descriptor.revents().is_empty();
        let has_signal = is_ready(&polled[0]);
        let pipes_ready: Vec<bool> = polled[1..].iter().map(is_ready).collect();

        if has_signal {
            let _ = self.signal_pipe.read(&mut self.buffer);
            self.reap_children();
        }
        let mut had_output = false;
        for (pipe, is_ready) in self.pipes.iter_mut().zip(pipes_ready) {
            if !is_ready {
                continue;
            }
            match pipe.reader.read(&mut self.buffer) {
                Ok(0) | Err(_) => pipe.is_closed = true,
                Ok(length) => {
                    had_output = true;
                    self.recorder.record(pipe.stream, &self.buffer[..length])?;
                }
            }
        }
        Ok(had_output)
    }

    fn reap_children(&mut self) {
        loop {
            match wait(WaitOptions::NOHANG) {
                Ok(Some((pid, status))) if pid.as_raw_pid() == self.program_pid => {
                    self.exit = Some(match status.exit_status() {
                        Some(code) => ProgramExit::Code(code),
                        None => ProgramExit::Signal(status.terminating_signal().unwrap_or(0)),
                    });
                }
                // The child was an adopted orphan.
                Ok(Some(_)) => {}
                Ok(None) => return,
                Err(_) => {
                    self.has_children = false;
                    return;
                }
            }
        }
    }

    /// Sends SIGTERM to the program and all its descendants, and later SIGKILL to those that stay.
    fn end_descendants(&mut self) {
        let began = Instant::now();
        let mut sent_sigterm = HashSet::new();
        while began.elapsed() < KILL_TIMEOUT {
            self.reap_children();
            let mut alive = process_tree::descendants(self.dir, self.has_children);
            if self.exit.is_none() {
                alive.push(self.program_pid);
            }
            if alive.is_empty() && !self.has_children {
                break;
            }
            for pid in alive {
                if began.elapsed() >= TERM_GRACE {
                    process_tree::signal(pid, libc::SIGKILL);
                } else if sent_sigterm.insert(pid) {
                    process_tree::signal(pid, libc::SIGTERM);
                }
            }
            // The pipes are read so that no process blocks on a full one while it cleans up. A
            // write that fails here fails again later, where it is reported.
            let _ = self.poll_output(Duration::from_millis(10));
        }
        if cfg!(not(target_os = "linux")) {
            // The system hides some programs' environments, but their process group reaches them.
            process_tree::signal(-self.program_pid, libc::SIGKILL);
        }
    }
}
