//! A store on the network. It finds its credentials on first use, which can take requests of its
//! own, and its errors name it and show no credentials.

use std::fmt;
use std::sync::Arc;

use async_trait::async_trait;
use datafusion::execution::cache::cache_manager::FileMetadataCache;
use futures::stream::{self, BoxStream};
use futures::{FutureExt, StreamExt, TryFutureExt, TryStreamExt};
use object_store::path::Path;
use object_store::{
    CopyOptions, Error, GetOptions, GetResult, ListResult, MultipartUpload, ObjectMeta,
    ObjectStore, PutMultipartOptions, PutOptions, PutPayload, PutResult, Result, UploadPart,
};
use tokio::sync::{OnceCell, Semaphore};

use super::clients::{Options, Service};
use super::footers::Footers;
use super::odd_keys;

/// DataFusion asks about all files of a table at once, which would take a socket for each.
const CONCURRENT_HEADS: usize = 64;

#[derive(Clone)]
pub(super) struct Remote(Arc<Shared>);

struct Shared {
    service: Service,
    origin: String,
    options: Options,
    client: OnceCell<Arc<dyn ObjectStore>>,
    heads: Semaphore,
    footers: Footers,
}

impl Remote {
    pub fn new(
        service: Service,
        origin: String,
        options: Options,
        footers: Arc<FileMetadataCache>,
    ) -> Self {
        let (client, heads) = (OnceCell::new(), Semaphore::new(CONCURRENT_HEADS));
        let footers = Footers::new(footers, service);
        Self(Arc::new(Shared { service, origin, options, client, heads, footers }))
    }

    async fn client(&self) -> Result<&dyn ObjectStore> {
        let Shared { service, origin, options, client, .. } = &*self.0;
        let client = client.get_or_try_init(|| service.client(origin, options).boxed()).await;
        client.map(AsRef::as_ref).map_err(|error| self.explained(error))
    }

    fn streamed<T: Send + 'static>(
        &self,
        request: impl FnOnce(&dyn ObjectStore) -> BoxStream<'static, Result<T>> + Send + 'static,
    ) -> BoxStream<'static, Result<T>> {
        let remote = self.clone();
        let opened = async move {
            let items = request(remote.client().await?);
            Ok::<_, Error>(items.map_err(move |error| remote.explained(error)))
        };
        stream::once(opened).try_flatten().boxed()
    }

    fn explained(&self, error: Error) -> Error {
        let Shared { service, origin, .. } = &*self.0;
        let cause = match error {
            Error::NotImplemented { .. } => return error,
            Error::NotFound { path, .. } if odd_keys::is_mended(&path) => {
                format!("the key '{path}' {}", odd_keys::WHY_UNREADABLE)
            }
            Error::NotFound { path, source } => {
                let source = described(source.as_ref()).into();
                return Error::NotFound { path: format!("{origin}/{path}"), source };
            }
            Error::Precondition { path, .. } => format!("'{path}' changed while it was being read"),
            Error::PermissionDenied { source, .. } | Error::Unauthenticated { source, .. } => {
                format!("access is refused: {}", described(source.as_ref()))
            }
            Error::Generic { source, .. } => described(source.as_ref()),
            other => described(&other),
        };
        Error::Generic { store: service.name(), source: format!("{origin}: {cause}").into() }
    }
}

/// The error with its root cause, and of a server's answer only the code and the message. The rest
/// can repeat the request, with its key and token.
fn described(error: &(dyn std::error::Error + 'static)) -> String {
    let mut text = error.to_string();
    let root = std::iter::successors(Some(error), |error| error.source()).last().unwrap_or(error);
    if !text.contains(&root.to_string()) {
        text = format!("{text}: {root}");
    }
    let Some((start, body)) = text.split_once('<') else { return text };
    let element = |name| Some(body.split_once(&format!("<{name}>"))?.1.split_once('<')?.0);
    let told: Vec<_> = ["Code", "Message"].into_iter().filter_map(element).collect();
    format!("{start}{}", told.join(": "))
}

impl fmt::Display for Remote {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0.origin)
    }
}

impl fmt::Debug for Remote {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

#[async_trait]
impl ObjectStore for Remote {
    async fn put_opts(
        &self,
        path: &Path,
        bytes: PutPayload,
        options: PutOptions,
    ) -> Result<PutResult> {
        self.client()
            .await?
            .put_opts(path, bytes, options)
            .await
            .map_err(|error| self.explained(error))
    }

    async fn put_multipart_opts(
        &self,
        path: &Path,
        options: PutMultipartOptions,
    ) -> Result<Box<dyn MultipartUpload>> {
        let upload = self.client().await?.put_multipart_opts(path, options).await;
        Ok(Box::new(Upload(upload.map_err(|error| self.explained(error))?, self.clone())))
    }

    async fn get_opts(&self, path: &Path, options: GetOptions) -> Result<GetResult> {
        let is_head = options.head;
        let _turn = if is_head { self.0.heads.acquire().await.ok() } else { None };
        let got = self.client().await?.get_opts(path, options).await;
        let mut got = got.map_err(|error| self.explained(error))?;
        if is_head {
            self.0.footers.check(&mut got.meta);
        }
        Ok(got)
    }

    fn delete_stream(
        &self,
        paths: BoxStream<'static, Result<Path>>,
    ) -> BoxStream<'static, Result<Path>> {
        self.streamed(|client| client.delete_stream(paths))
    }

    fn list(&self, prefix: Option<&Path>) -> BoxStream<'static, Result<ObjectMeta>> {
        let (prefix, remote) = (prefix.cloned(), self.clone());
        let checked = move |mut file| {
            remote.0.footers.check(&mut file);
            file
        };
        self.streamed(move |client| client.list(prefix.as_ref()).map_ok(checked).boxed())
    }

    async fn list_with_delimiter(&self, prefix: Option<&Path>) -> Result<ListResult> {
        let listed = self.client().await?.list_with_delimiter(prefix).await;
        let mut listed = listed.map_err(|error| self.explained(error))?;
        listed.objects.iter_mut().for_each(|file| self.0.footers.check(file));
        Ok(listed)
    }

    async fn copy_opts(&self, from: &Path, to: &Path, options: CopyOptions) -> Result<()> {
        self.client()
            .await?
            .copy_opts(from, to, options)
            .await
            .map_err(|error| self.explained(error))
    }
}

#[derive(Debug)]
struct Upload(Box<dyn MultipartUpload>, Remote);

#[async_trait]
impl MultipartUpload for Upload {
    fn put_part(&mut self, part: PutPayload) -> UploadPart {
        let remote = self.1.clone();
        self.0.put_part(part).map_err(move |error| remote.explained(error)).boxed()
    }

    async fn complete(&mut self) -> Result<PutResult> {
        self.0.complete().await.map_err(|error| self.1.explained(error))
    }

    async fn abort(&mut self) -> Result<()> {
        self.0.abort().await.map_err(|error| self.1.explained(error))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_servers_answer_loses_the_request_that_it_repeats() {
        let answer = "403 Forbidden: <?xml version=\"1.0\"?><Error><Code>SignatureDoesNotMatch</Code>\
            <Message>Check your key.</Message><AWSAccessKeyId>the-key</AWSAccessKeyId>\
            <CanonicalRequest>x-amz-security-token:the-token</CanonicalRequest></Error>";
        let error = std::io::Error::other(answer);
        assert_eq!(described(&error), "403 Forbidden: SignatureDoesNotMatch: Check your key.");
    }
}
