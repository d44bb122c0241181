//! The client of each service, with credentials from the environment.

use std::collections::BTreeMap;
use std::str::FromStr;
use std::sync::Arc;

use object_store::azure::MicrosoftAzureBuilder;
use object_store::gcp::GoogleCloudStorageBuilder;
use object_store::{Error, ObjectStore, Result};
use url::Url;

use super::odd_keys::MendingListings;
use super::{s3, web};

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
            Self::S3 => Arc::new(s3::client(origin, options).await?),
            Self::Gcs => {
                let builder = GoogleCloudStorageBuilder::from_env()
                    .with_url(origin)
                    .with_http_connector(MendingListings);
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
                let builder = MicrosoftAzureBuilder::from_env()
                    .with_url(origin)
                    .with_http_connector(MendingListings);
                Arc::new(
                    configured(builder, "AZURE_", options, MicrosoftAzureBuilder::with_config)?
                        .build()?,
                )
            }
            Self::Http => Arc::new(web::client(origin)?),
        })
    }
}

/// The variables that start with `prefix` and then `options`, over what `builder` has. A variable is
/// trimmed, since one from a file with CRLF ends in CR, and left out if that leaves nothing.
pub(super) fn configured<B, K: FromStr<Err = Error>>(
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
pub(super) fn checked(name: &str, value: &str) -> Result<String> {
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
