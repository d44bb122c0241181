//! The client of each service, with credentials from the environment.

use std::collections::BTreeMap;
use std::str::FromStr;
use std::sync::Arc;

use datafusion_cli::object_storage::{AwsOptions, get_s3_object_store_builder};
use object_store::aws::{AmazonS3Builder, AmazonS3ConfigKey, resolve_bucket_region};
use object_store::azure::MicrosoftAzureBuilder;
use object_store::gcp::GoogleCloudStorageBuilder;
use object_store::http::HttpBuilder;
use object_store::{ClientOptions, Error, ObjectStore, Result};
use url::Url;

/// From a statement, such as `aws.region`.
pub(crate) type Options = BTreeMap<String, String>;

#[derive(Debug, Clone, Copy)]
pub(super) enum Service {
    S3,
    Gcs,
    Azure,
    Http,
}

impl Service {
    pub fn of(scheme: &str) -> Option<Self> {
        match scheme {
            "s3" | "s3a" => Some(Self::S3),
            "gs" => Some(Self::Gcs),
            "az" | "abfs" | "abfss" => Some(Self::Azure),
            "http" | "https" => Some(Self::Http),
            _ => None,
        }
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::S3 => "S3",
            Self::Gcs => "GCS",
            Self::Azure => "Azure",
            Self::Http => "HTTP",
        }
    }

    /// Of the names of its options.
    pub fn prefix(self) -> &'static str {
        match self {
            Self::S3 => "aws.",
            Self::Gcs => "gcp.",
            Self::Azure => "azure.",
            Self::Http => "http.",
        }
    }

    pub async fn client(self, origin: &str, options: &Options) -> Result<Arc<dyn ObjectStore>> {
        Ok(match self {
            Self::S3 => Arc::new(s3(origin, options).await?.build()?),
            Self::Gcs => {
                let builder = GoogleCloudStorageBuilder::from_env().with_url(origin);
                Arc::new(
                    configured(
                        builder,
                        "GOOGLE_",
                        options,
                        GoogleCloudStorageBuilder::with_config,
                    )?
                    .build()?,
                )
            }
            Self::Azure => {
                let builder = MicrosoftAzureBuilder::from_env().with_url(origin);
                Arc::new(
                    configured(builder, "AZURE_", options, MicrosoftAzureBuilder::with_config)?
                        .build()?,
                )
            }
            Self::Http => {
                // The timeout is for a whole response, and a large file comes in one.
                let client = ClientOptions::new().with_allow_http(true).with_timeout_disabled();
                Arc::new(HttpBuilder::new().with_url(origin).with_client_options(client).build()?)
            }
        })
    }
}

/// The variables that start with `prefix` and then `options`, over what `builder` has. A variable is
/// trimmed, since one from a file with CRLF ends in CR, and left out if that leaves nothing.
fn configured<B, K: FromStr<Err = Error>>(
    mut builder: B,
    prefix: &str,
    options: &Options,
    set: fn(B, K, String) -> B,
) -> Result<B> {
    for (name, value) in std::env::vars_os() {
        if let (Some(name), Some(value)) = (name.to_str(), value.to_str().map(str::trim))
            && name.starts_with(prefix)
            && !value.is_empty()
            && let Ok(key) = name.to_lowercase().parse()
        {
            builder = set(builder, key, checked(name, value)?);
        }
    }
    options.iter().try_fold(builder, |builder, (name, value)| {
        let key = match name.split_once('.').map_or(name.as_str(), |(_, key)| key) {
            // As datafusion-cli calls it.
            "application_credentials_path" => "application_credentials",
            key => key,
        };
        Ok(set(builder, key.parse()?, checked(name, value.trim())?))
    })
}

/// object_store panics on a value that it cannot put into a request.
fn checked(name: &str, value: &str) -> Result<String> {
    let is = |endings: &[&str]| endings.iter().any(|ending| name.to_lowercase().ends_with(ending));
    let is_plain = value.bytes().all(|byte| byte.is_ascii_graphic());
    let is_web = Url::parse(value).is_ok_and(|url| url.scheme().starts_with("http"))
        && value.contains("://");
    let problem = if is(&["endpoint", "_url", "_url_s3"]) && !(is_web && is_plain) {
        "must be a URL that starts with http:// or https://"
    } else if is(&["key_id", "token", "region", "account_name"]) && !is_plain {
        "has a space or a character that is not ASCII"
    } else {
        return Ok(value.into());
    };
    Err(Error::Generic { store: "settings", source: format!("{name} {problem}").into() })
}

async fn s3(origin: &str, options: &Options) -> Result<AmazonS3Builder> {
    use AmazonS3ConfigKey::{
        AccessKeyId, Endpoint, Region, S3Endpoint, SecretAccessKey, SkipSignature,
    };

    let failed = |source| Error::Generic { store: "S3", source };
    let url = Url::parse(origin).map_err(|error| failed(error.into()))?;
    let with_options = |builder| configured(builder, "AWS_", options, AmazonS3Builder::with_config);
    let mut builder = with_options(AmazonS3Builder::new().with_url(origin))?;
    let given = |key| builder.get_config_value(&key);
    let endpoint = given(S3Endpoint).or(given(Endpoint));
    // Only Amazon can be asked for a bucket's region, and other servers accept this one.
    let region = given(Region).or(endpoint.as_ref().map(|_| "us-east-1".into()));
    let is_anonymous = given(SkipSignature).is_some_and(|skip| skip.eq_ignore_ascii_case("true"));

    if given(AccessKeyId).or(given(SecretAccessKey)).is_none() && !is_anonymous {
        // Amazon's SDK knows profiles, single sign-on and the machine's role.
        let known = AwsOptions { region, ..AwsOptions::default() };
        let found = get_s3_object_store_builder(&url, &known, false).await;
        builder = with_options(found.map_err(|error| failed(error.strip_backtrace().into()))?)?;
    } else if region.is_none() {
        let bucket = url.host_str().unwrap_or_default();
        builder = builder.with_region(resolve_bucket_region(bucket, &ClientOptions::new()).await?);
    }
    Ok(match endpoint.is_some_and(|endpoint| endpoint.starts_with("http://")) {
        true => builder.with_allow_http(true),
        false => builder,
    })
}
