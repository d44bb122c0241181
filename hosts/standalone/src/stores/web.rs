//! The client for web servers.

use std::io;
use std::time::Duration;

use async_trait::async_trait;
use futures::{StreamExt, stream};
use http_body_util::{BodyExt, StreamBody};
use object_store::client::{
    HttpClient, HttpConnector, HttpError, HttpErrorKind, HttpRequest, HttpResponse,
    HttpResponseBody, HttpService, ReqwestConnector,
};
use object_store::http::{HttpBuilder, HttpStore};
use object_store::{ClientOptions, Error, Result};
use tokio::time::timeout;

const IDLE_VARIABLE: &str = "BYTEFUSION_HTTP_IDLE_SECONDS";
const DEFAULT_IDLE_SECONDS: u32 = 30;

/// A server is silent while it takes a file, so an upload also gets the time that this rate needs.
const SLOWEST_UPLOAD_BYTES_PER_SECOND: u64 = 64 << 10;

pub(super) fn client(origin: &str) -> Result<HttpStore> {
    let seconds = match std::env::var(IDLE_VARIABLE).unwrap_or_default().trim() {
        "" => DEFAULT_IDLE_SECONDS,
        text => text.parse().ok().filter(|&seconds| seconds > 0).ok_or_else(|| {
            let source = format!("{IDLE_VARIABLE} must be a whole number from 1 up").into();
            Error::Generic { store: "settings", source }
        })?,
    };
    // This timeout is for a whole response, and a large file comes in one.
    let options = ClientOptions::new().with_allow_http(true).with_timeout_disabled();
    let connector = Connector { idle: Duration::from_secs(seconds.into()) };
    HttpBuilder::new()
        .with_url(origin)
        .with_client_options(options)
        .with_http_connector(connector)
        .build()
}

#[derive(Debug)]
struct Connector {
    idle: Duration,
}

impl HttpConnector for Connector {
    fn connect(&self, options: &ClientOptions) -> Result<HttpClient> {
        let inner = ReqwestConnector::default().connect(options)?;
        Ok(HttpClient::new(Client { inner, idle: self.idle }))
    }
}

#[derive(Debug)]
struct Client {
    inner: HttpClient,
    idle: Duration,
}

#[async_trait]
impl HttpService for Client {
    async fn call(&self, mut request: HttpRequest) -> Result<HttpResponse, HttpError> {
        let uri = with_escaped_slashes(&request.uri().to_string()).parse();
        *request.uri_mut() = uri.map_err(|error| HttpError::new(HttpErrorKind::Unknown, error))?;

        let idle = self.idle;
        let upload = request.body().content_length() as u64 / SLOWEST_UPLOAD_BYTES_PER_SECOND;
        let response = timeout(idle + Duration::from_secs(upload), self.inner.execute(request));
        let next = move |mut body: HttpResponseBody| async move {
            let frame = timeout(idle, body.frame()).await;
            Some((frame.unwrap_or_else(|_| Some(Err(stalled(idle))))?, body))
        };
        let response = response.await.map_err(|_| stalled(idle))??;
        // object_store asks for more after the end of some responses.
        let frames = |body| StreamExt::fuse(stream::unfold(body, next));
        Ok(response.map(|body| HttpResponseBody::new(StreamBody::new(frames(body)))))
    }
}

/// Not of the kind `Timeout`, which object_store would try again for minutes.
fn stalled(idle: Duration) -> HttpError {
    let cause = format!("the server sent nothing for {} s ({IDLE_VARIABLE})", idle.as_secs());
    HttpError::new(HttpErrorKind::Unknown, io::Error::other(cause))
}

/// Undoes `hosting::keeping_escaped_slashes`.
fn with_escaped_slashes(url: &str) -> String {
    let unescaped = |part| match str::trim_start_matches(part, "25").get(..2) {
        Some("2F" | "2f") => part.strip_prefix("25").unwrap_or(part),
        _ => part,
    };
    let mut parts = url.split('%');
    parts.next().into_iter().chain(parts.map(unescaped)).collect::<Vec<_>>().join("%")
}
