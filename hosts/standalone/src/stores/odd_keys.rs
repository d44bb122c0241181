//! A bucket's keys may have empty segments, `.`, `..` and control characters. object_store fails a
//! whole listing for one such key, even if the query does not want it. So a listing is mended before
//! it gets there, with a visible symbol at each fault, and only reading such an object fails.

use async_trait::async_trait;
use object_store::client::{
    HttpClient, HttpConnector, HttpError, HttpRequest, HttpResponse, HttpService, ReqwestConnector,
};
use object_store::{ClientOptions, Result};
use quick_xml::escape::{escape, unescape};

pub(super) const WHY_UNREADABLE: &str = "has a control character or a segment that is empty, '.' or \
    '..', shown by a symbol. Such an object cannot be requested; rename it";

/// Unicode's picture of NUL. Those of the other control characters follow it.
const FIRST_PICTURE: u32 = 0x2400;
const DELETE_PICTURE: char = '\u{2421}';
const BLANK: char = '\u{2422}';

/// The elements that hold a key or a prefix, in the listings of S3, Google and Azure.
const ELEMENTS: [&str; 3] = ["Key", "Prefix", "Name"];

pub(super) fn is_mended(key: &str) -> bool {
    key.chars().any(|symbol| (FIRST_PICTURE..=BLANK.into()).contains(&symbol.into()))
}

fn mended_key(key: &str) -> String {
    let visible = |symbol: char| match symbol {
        '\0'..='\x1f' => char::from_u32(FIRST_PICTURE + u32::from(symbol)).unwrap_or(BLANK),
        '\x7f' => DELETE_PICTURE,
        _ => symbol,
    };
    let segment = |segment: &str| match segment.trim_end_matches('/') {
        "" | "." | ".." => format!("{BLANK}{segment}"),
        _ => segment.chars().map(visible).collect(),
    };
    key.split_inclusive('/').map(segment).collect()
}

fn mended_listing(xml: &str) -> String {
    let mend = |piece: &str| {
        let (element, text) = piece.split_once('>').filter(|(name, _)| ELEMENTS.contains(name))?;
        Some(format!("{element}>{}", escape(mended_key(&unescape(text).ok()?))))
    };
    let pieces = xml.split('<').map(|piece| mend(piece).unwrap_or_else(|| piece.into()));
    pieces.collect::<Vec<_>>().join("<")
}

#[derive(Debug)]
pub(super) struct MendingListings;

impl HttpConnector for MendingListings {
    fn connect(&self, options: &ClientOptions) -> Result<HttpClient> {
        Ok(HttpClient::new(Client(ReqwestConnector::default().connect(options)?)))
    }
}

#[derive(Debug)]
struct Client(HttpClient);

#[async_trait]
impl HttpService for Client {
    async fn call(&self, request: HttpRequest) -> Result<HttpResponse, HttpError> {
        let mut parameters = request.uri().query().unwrap_or_default().split('&');
        let is_listing =
            parameters.any(|parameter| matches!(parameter, "list-type=2" | "comp=list"));
        let response = self.0.execute(request).await?;
        if !is_listing {
            return Ok(response);
        }
        let (head, body) = response.into_parts();
        let xml = mended_listing(&String::from_utf8_lossy(&body.bytes().await?));
        Ok(HttpResponse::from_parts(head, xml.into()))
    }
}

#[cfg(test)]
mod tests {
    use object_store::path::Path;

    use super::*;

    #[test]
    fn every_short_key_becomes_a_path_and_a_sound_one_stays() {
        for number in 0..5usize.pow(5) {
            let letter = |place| ["", "a", "/", ".", "\n"][number / 5usize.pow(place) % 5];
            let key: String = (0..5).map(letter).collect();
            let mended = mended_key(&key);
            assert_eq!(Path::parse(&mended).unwrap().as_ref(), mended.trim_end_matches('/'));
            let is_sound = Path::parse(&key).is_ok() && !key.starts_with('/');
            assert_eq!((mended == key, is_mended(&mended)), (is_sound, !is_sound), "{key:?}");
        }
    }
}
