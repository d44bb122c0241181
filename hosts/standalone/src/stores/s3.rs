//! The client for S3. What the variables and a statement leave open comes from Amazon's SDK, which
//! knows profiles, single sign-on and the machine's role.

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use async_trait::async_trait;
use aws_config::environment::EnvironmentVariableRegionProvider;
use aws_config::meta::region::RegionProviderChain;
use aws_config::profile::ProfileFileRegionProvider;
use aws_config::{BehaviorVersion, Region, SdkConfig};
use aws_credential_types::provider::error::CredentialsError;
use aws_credential_types::provider::{ProvideCredentials, SharedCredentialsProvider};
use aws_types::service_config::ServiceConfigKey;
use object_store::aws::{AmazonS3, AmazonS3Builder, AmazonS3ConfigKey as Key, AwsCredential};
use object_store::client::{
    HttpClient, HttpConnector, HttpError, HttpRequest, HttpResponse, HttpService, ReqwestConnector,
};
use object_store::path::Path;
use object_store::{ClientOptions, CredentialProvider, Error, ObjectStoreExt, Result, RetryConfig};

use super::clients::{Options, checked, configured};
use super::odd_keys::MendingListings;

/// Amazon tells a bucket's own region from here, and other servers accept it.
const DEFAULT_REGION: &str = "us-east-1";

/// How long before they expire credentials are renewed, unless that is over half of their life.
const RENEWAL_MARGIN: Duration = Duration::from_secs(300);

pub(super) async fn client(origin: &str, options: &Options) -> Result<AmazonS3> {
    let builder = AmazonS3Builder::new().with_url(origin);
    let mut builder = configured(builder, "AWS_", options, AmazonS3Builder::with_config)?;
    let given = builder.clone();
    let given = |key| given.get_config_value(&key);
    let sdk = sdk_config().await;

    if given(Key::Region).is_none() {
        let region = sdk.region().map_or(DEFAULT_REGION, Region::as_ref);
        builder = builder.with_region(checked("the profile's region", region.trim())?);
    }
    let mut endpoint = given(Key::S3Endpoint).or(given(Key::Endpoint));
    if let (None, Some(configured)) = (&endpoint, endpoint_of(&sdk)) {
        let configured = checked("the profile's endpoint_url", configured.trim())?;
        builder = builder.with_endpoint(endpoint.insert(configured).as_str());
    }
    if endpoint.is_some_and(|endpoint| endpoint.starts_with("http://")) {
        builder = builder.with_allow_http(true);
    }
    let is_anonymous =
        given(Key::SkipSignature).is_some_and(|skip| skip.eq_ignore_ascii_case("true"));
    if given(Key::AccessKeyId).or(given(Key::SecretAccessKey)).is_none() && !is_anonymous {
        builder = match Credentials::find(&sdk).await? {
            Some(credentials) => builder.with_credentials(Arc::new(credentials)),
            None => builder.with_skip_signature(true),
        };
    }
    if let Some(region) = redirected_region(builder.clone()).await? {
        builder = builder.with_region(checked("the bucket's region", &region)?);
    }
    builder.with_http_connector(MendingListings).build()
}

/// The SDK would go on to ask the machine's metadata service for a region, which takes seconds where
/// there is none.
async fn sdk_config() -> SdkConfig {
    let region = RegionProviderChain::first_try(EnvironmentVariableRegionProvider::new())
        .or_else(ProfileFileRegionProvider::new())
        .or_else(DEFAULT_REGION);
    Box::pin(aws_config::defaults(BehaviorVersion::latest()).region(region).load()).await
}

/// That of the profile's `services` section, or else of the profile itself.
fn endpoint_of(sdk: &SdkConfig) -> Option<String> {
    let load = |variable, name| {
        let key = ServiceConfigKey::builder().service_id("S3").env(variable).profile(name);
        sdk.service_config()?.load_config(key.build().ok()?)
    };
    let ignores = load("AWS_IGNORE_CONFIGURED_ENDPOINT_URLS", "ignore_configured_endpoint_urls");
    // The variables have been read, and an empty one must not hide the profile.
    load("", "endpoint_url").filter(|_| !ignores.is_some_and(|it| it.eq_ignore_ascii_case("true")))
}

/// Asks about the bucket once. If that is refused, the answer may tell the region to turn to.
async fn redirected_region(builder: AmazonS3Builder) -> Result<Option<String>> {
    let told = Told::default();
    let once = RetryConfig { max_retries: 0, ..RetryConfig::default() };
    let client = builder.with_retry(once).with_http_connector(told.clone()).build()?;
    // Whatever else is wrong, the first real request will say.
    drop(client.head(&Path::ROOT).await);
    Ok(told.0.lock().take())
}

/// The region that a refusal has named.
#[derive(Debug, Clone, Default)]
struct Told(Arc<parking_lot::Mutex<Option<String>>>);

impl HttpConnector for Told {
    fn connect(&self, options: &ClientOptions) -> Result<HttpClient> {
        Ok(HttpClient::new(Listener(ReqwestConnector::default().connect(options)?, self.clone())))
    }
}

#[derive(Debug)]
struct Listener(HttpClient, Told);

#[async_trait]
impl HttpService for Listener {
    async fn call(&self, request: HttpRequest) -> Result<HttpResponse, HttpError> {
        let response = self.0.execute(request).await?;
        if !response.status().is_success() {
            let region = response.headers().get("x-amz-bucket-region");
            *self.1.0.lock() = region.and_then(|region| region.to_str().ok()).map(Into::into);
        }
        Ok(response)
    }
}

/// The SDK's credentials, kept until they expire. Getting them can run a program or make a request.
#[derive(Debug)]
struct Credentials {
    provider: SharedCredentialsProvider,
    kept: tokio::sync::Mutex<Kept>,
}

#[derive(Debug)]
struct Kept {
    credential: Arc<AwsCredential>,
    renewal: Option<SystemTime>,
}

impl Credentials {
    async fn find(sdk: &SdkConfig) -> Result<Option<Self>> {
        let Some(provider) = sdk.credentials_provider() else { return Ok(None) };
        match Kept::fetch(&provider).await {
            Ok(kept) => Ok(Some(Self { provider, kept: kept.into() })),
            Err(CredentialsError::CredentialsNotLoaded(_)) => Ok(None),
            Err(error) => Err(failed(error)),
        }
    }
}

impl Kept {
    async fn fetch(provider: &SharedCredentialsProvider) -> Result<Self, CredentialsError> {
        let fetched = provider.provide_credentials().await?;
        let renewal = fetched.expiry().map(|expiry| {
            let life = expiry.duration_since(SystemTime::now()).unwrap_or_default();
            expiry - RENEWAL_MARGIN.min(life / 2)
        });
        let credential = Arc::new(AwsCredential {
            key_id: fetched.access_key_id().into(),
            secret_key: fetched.secret_access_key().into(),
            token: fetched.session_token().map(Into::into),
        });
        Ok(Self { credential, renewal })
    }
}

#[async_trait]
impl CredentialProvider for Credentials {
    type Credential = AwsCredential;

    async fn get_credential(&self) -> Result<Arc<AwsCredential>> {
        let mut kept = self.kept.lock().await;
        if kept.renewal.is_some_and(|renewal| renewal <= SystemTime::now()) {
            *kept = Kept::fetch(&self.provider).await.map_err(failed)?;
        }
        Ok(Arc::clone(&kept.credential))
    }
}

fn failed(error: CredentialsError) -> Error {
    Error::Generic { store: "S3", source: error.into() }
}
