//! A web server on loopback, for what a real store cannot be made to do.

use std::collections::HashMap;
use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::process::Command;
use std::sync::Arc;

pub struct Request {
    pub method: String,
    /// The path and the query, as they were sent.
    pub target: String,
    headers: HashMap<String, String>,
    pub body: Vec<u8>,
}

impl Request {
    pub fn header(&self, name: &str) -> &str {
        self.headers.get(name).map_or("", String::as_str)
    }

    /// The answer for a file, or for the range of it that was asked for.
    pub fn file(&self, content: &[u8], headers: &str) -> Vec<u8> {
        let range =
            self.header("range").strip_prefix("bytes=").and_then(|ends| ends.split_once('-'));
        let Some((first, last)) = range else { return self.answer(200, headers, content) };
        let headers = format!("{headers}content-range: bytes {first}-{last}/{}\r\n", content.len());
        self.answer(206, &headers, &content[first.parse().unwrap()..=last.parse().unwrap()])
    }

    pub fn answer(&self, status: u16, headers: &str, body: &[u8]) -> Vec<u8> {
        let head =
            format!("HTTP/1.1 {status} X\r\n{headers}content-length: {}\r\n\r\n", body.len());
        [head.as_bytes(), if self.method == "HEAD" { &[] } else { body }].concat()
    }
}

/// Sends whatever `answer` gives, keeps the connection open, and returns the server's URL.
pub fn serve(answer: impl Fn(Request) -> Vec<u8> + Send + Sync + 'static) -> String {
    let (listener, answer) = (TcpListener::bind("127.0.0.1:0").unwrap(), Arc::new(answer));
    let url = format!("http://{}", listener.local_addr().unwrap());
    std::thread::spawn(move || {
        for connection in listener.incoming() {
            let (mut connection, answer) =
                (BufReader::new(connection.unwrap()), Arc::clone(&answer));
            std::thread::spawn(move || {
                while let Some(request) = receive(&mut connection) {
                    drop(connection.get_mut().write_all(&answer(request)));
                }
            });
        }
    });
    url
}

fn receive(connection: &mut BufReader<TcpStream>) -> Option<Request> {
    let mut lines = connection.lines().map_while(Result::ok).take_while(|line| !line.is_empty());
    let first = lines.next()?;
    let (method, rest) = first.split_once(' ')?;
    let header =
        |line: String| line.split_once(": ").map(|(name, text)| (name.into(), text.into()));
    let headers: HashMap<String, String> = lines.filter_map(header).collect();
    let mut body = vec![0; headers.get("content-length").map_or(0, |size| size.parse().unwrap())];
    connection.read_exact(&mut body).ok()?;
    Some(Request { method: method.into(), target: rest.split(' ').next()?.into(), headers, body })
}

/// The command with no credentials, and no way to any host but this one.
pub fn isolated() -> Command {
    let mut command = crate::command();
    command.env_clear().env("AWS_EC2_METADATA_DISABLED", "true").env("HOME", "/nonexistent");
    command.env("HTTPS_PROXY", serve(|request| request.answer(403, "", b"")));
    command
}
