//! `flow open`.

use std::io::IsTerminal;
use std::path::Path;

use super::Exit;
use super::flags::RunArg;
use crate::base::error::{OnPath, Result};
use crate::base::text;
use crate::frontend::terminal;
use crate::frontend::terminal::run_display::RunDisplay;
use crate::service::open::{OpenRequest, Opened};

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    run: RunArg,
    /// The phase, item or task whose work to open [default: the one that failed]
    #[arg(long, value_name = "PHASE")]
    phase: Option<String>,
}

pub async fn main(args: Args) -> Result<Exit> {
    let (service, display) = RunDisplay::with_service(false)?;
    let request = OpenRequest {
        run: args.run.run,
        phase: args.phase,
    };
    let opened = match service.open(&request).await {
        Ok(opened) => opened,
        Err(error) => return display.show_refusal(error),
    };
    terminal::say(text::printable(&describe(&opened)));
    let how_to_go_on = format!(
        "Next:\n  flow resume {}  # check and review your edits, and go on",
        opened.run
    );
    if std::io::stdin().is_terminal() && std::io::stdout().is_terminal() {
        terminal::say("This is a shell there. Leave it with `exit` when you have finished.");
        run_shell(&opened.dir).await?;
        terminal::say(how_to_go_on);
    } else {
        terminal::say(how_to_go_on);
        terminal::out(opened.dir.display());
    }
    Ok(Exit::Success)
}

fn describe(opened: &Opened) -> String {
    let Opened { phase, run, .. } = opened;
    let dir = opened.dir.display();
    let mut lines = vec![format!("The work of {phase}, in run {run}, is in {dir}")];
    if opened.was_open {
        lines.push("  It was open already, and is as you left it.".to_owned());
    } else if let Some(setup) = &opened.setup {
        lines.push(format!("  To set it up, run: {setup}"));
    }
    if let Some(command) = &opened.conversation_command {
        lines.push(format!(
            "  To talk to its agent yourself, run there: {command}"
        ));
    }
    if let Some(branch) = &opened.moved_branch {
        lines.push(format!(
            "  {branch} has commits of yours that are not here, so a resume would end on another branch. \
             To keep them, commit on {branch}, or use `flow continue`."
        ));
    }
    lines.join("\n")
}

/// The shell's exit code is that of the person's last command, so it is ignored.
async fn run_shell(dir: &Path) -> Result<()> {
    let shell = std::env::var_os("SHELL").filter(|shell| !shell.is_empty());
    let shell = shell.unwrap_or_else(|| "sh".into());
    // Ctrl-C in a shell without job control reaches this process too, which must go on waiting.
    let _signals = terminal::signals::Signals::new()?;
    let mut command = tokio::process::Command::new(&shell);
    let status = command.current_dir(dir).env("PWD", dir).status().await;
    status.on("start the shell", shell.as_ref())?;
    Ok(())
}
