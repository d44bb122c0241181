//! The command at a terminal.

use std::fs::File;
use std::io::{Read, Write};
use std::process::{Child, Command};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use nix::pty::{Winsize, openpty};
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use tempfile::TempDir;

use crate::{command, files_below, inside};

pub const ENDLESS: &str = "SELECT value, entropy(md5(value::TEXT)) AS e FROM range(100000000000)";

#[track_caller]
pub fn until(mut holds: impl FnMut() -> bool) {
    let deadline = Instant::now() + Duration::from_secs(120);
    while !holds() {
        assert!(Instant::now() < deadline, "it never happened");
        std::thread::sleep(Duration::from_millis(20));
    }
}

pub fn send(child: &Child, signal: Signal) {
    kill(Pid::from_raw(child.id() as i32), signal).unwrap();
}

struct Terminal {
    child: Child,
    keys: File,
    screen: Arc<Mutex<Vec<u8>>>,
}

impl Terminal {
    fn running(mut command: Command) -> Self {
        let size = Winsize { ws_row: 24, ws_col: 200, ws_xpixel: 0, ws_ypixel: 0 };
        let ends = openpty(&size, None).unwrap();
        let end = || ends.slave.try_clone().unwrap();
        let child =
            command.env("TERM", "xterm").stdin(end()).stdout(end()).stderr(end()).spawn().unwrap();
        let (keys, screen) = (File::from(ends.master), Arc::<Mutex<Vec<u8>>>::default());
        let (mut output, shown, mut part) =
            (keys.try_clone().unwrap(), Arc::clone(&screen), [0; 4096]);
        std::thread::spawn(move || {
            while let Ok(count @ 1..) = output.read(&mut part) {
                shown.lock().unwrap().extend(&part[..count]);
            }
        });
        Self { child, keys, screen }
    }

    /// Waits for `text`, and forgets what was shown up to there.
    #[track_caller]
    fn shows(&self, text: &str) {
        until(|| {
            let mut screen = self.screen.lock().unwrap();
            let place = screen.windows(text.len()).position(|part| part == text.as_bytes());
            place.map(|place| drop(screen.drain(..place + text.len()))).is_some()
        });
    }

    fn enter(&mut self, line: &str) {
        self.shows("> ");
        write!(self.keys, "{line}\r").unwrap();
    }
}

impl Drop for Terminal {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

#[test]
fn a_long_query_shows_its_bytes_rate_and_device() {
    let mut command = command();
    command
        .env("BYTEFUSION_DEVICE", "cpu")
        .args(["-c", &format!("SELECT max(e) FROM ({ENDLESS})")]);
    let terminal = Terminal::running(command);
    terminal.shows("B, ");
    terminal.shows("B/s, cpu");
}

#[test]
fn the_prompt_survives_an_interruption_and_keeps_history_without_credentials() {
    let (home, folder) = (TempDir::new().unwrap(), TempDir::new().unwrap());
    let mut command = inside(&folder);
    command.env("HOME", home.path()).env_remove("XDG_DATA_HOME");
    let mut terminal = Terminal::running(command);

    terminal.enter(&format!("COPY ({ENDLESS}) TO 'out.csv';"));
    until(|| !files_below(folder.path()).is_empty());
    send(&terminal.child, Signal::SIGINT);
    terminal.shows("Interrupted");
    terminal.enter("COPY (SELECT 1) TO 'x.csv' OPTIONS ('aws.secret_access_key' 'hunter2');");
    terminal.shows("does not apply to file://");
    terminal.enter("SELECT 6 * 7;");
    terminal.shows("| 42 ");
    terminal.enter("\\q");
    assert!(terminal.child.wait().unwrap().success());

    assert!(files_below(folder.path()).is_empty());
    // A GPU's driver keeps a cache there too.
    let mut files = files_below(home.path()).into_iter();
    let history = files.find(|file| file.ends_with("bytefusion/history")).unwrap();
    let history = std::fs::read_to_string(history).unwrap();
    assert!(history.contains("SELECT 6 * 7;") && !history.contains("hunter2"), "{history}");
}
