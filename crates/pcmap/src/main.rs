//! The `pcmap` command: arguments and rendering.

mod args;
mod commands;
mod interrupt;
mod output;
mod progress;
mod render;

use std::process::ExitCode;

use crate::output::Status;

fn main() -> ExitCode {
    pcmap_core::progress::set_hook(progress::show);
    match commands::run(std::env::args_os().collect()) {
        Ok(code) => code,
        Err(error) if output::is_closed_pipe(&error) => Status::Answered.into(),
        Err(error) => {
            output::complain(format_args!("{error:#}"));
            Status::Failed.into()
        }
    }
}
