//! The `pcmap` command: arguments and rendering.

mod args;
mod commands;
mod interrupt;
mod output;
mod render;

use std::process::ExitCode;

use crate::output::Status;

fn main() -> ExitCode {
    match commands::run(std::env::args_os().collect()) {
        Ok(code) => code,
        Err(error) if output::is_closed_pipe(&error) => Status::Answered.into(),
        Err(error) => {
            output::complain(format_args!("{error:#}"));
            Status::Failed.into()
        }
    }
}
