//! `flow skill`: an Agent Skill that teaches another agent when and how to use flow.

use std::fs;
use std::path::PathBuf;

use super::Exit;
use crate::base::error::{Error, OnPath, Result};
use crate::frontend::terminal;

const SKILL: &str = include_str!("../../../templates/skill.md");

/// The format requires a skill's folder to have the skill's name.
const NAME: &str = "flow";

#[derive(clap::Args)]
pub struct Args {
    /// Write it as DIR/flow/SKILL.md, where DIR is a folder of skills such as .claude/skills
    #[arg(short, long, value_name = "DIR")]
    output: Option<PathBuf>,
    /// Replace a SKILL.md that differs
    #[arg(long, requires = "output")]
    force: bool,
}

pub fn main(args: &Args) -> Result<Exit> {
    let Some(dir) = &args.output else {
        terminal::out(SKILL.trim_end());
        return Ok(Exit::Success);
    };
    let folder = match dir.ends_with(NAME) {
        true => dir.clone(),
        false => dir.join(NAME),
    };
    let file = folder.join("SKILL.md");
    let differs = fs::read(&file).is_ok_and(|existing| existing != SKILL.as_bytes());
    if differs && !args.force {
        let message = format!("{} exists, and has another text", file.display());
        return Err(Error::usage(message).help("--force replaces it"));
    }
    fs::create_dir_all(&folder).on("make", &folder)?;
    fs::write(&file, SKILL).on("write", &file)?;
    terminal::say(format!("Wrote {}", file.display()));
    Ok(Exit::Success)
}
