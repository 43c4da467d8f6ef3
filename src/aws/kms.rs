//! Unwrapping a data key with KMS.

use std::collections::BTreeMap;

use aws_sdk_kms::primitives::Blob;
use zeroize::Zeroizing;

use super::credentials::Principal;
use super::settings::is_region;
use super::{Aws, Error, client};
use crate::config::Scope;

/// A well-formed key or alias ARN of any partition.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct KmsArn<'a> {
    text: &'a str,
    region: &'a str,
}

impl<'a> KmsArn<'a> {
    /// Strict, because the region becomes part of a host name and policies match the whole text.
    pub fn parse(text: &'a str) -> Result<Self, Error> {
        let made_of = |part: &str, more: &str| {
            !part.is_empty()
                && part
                    .chars()
                    .all(|c| c.is_ascii_alphanumeric() || more.contains(c))
        };
        match text.split(':').collect::<Vec<_>>()[..] {
            ["arn", partition, "kms", region, account, resource]
                if partition.starts_with("aws")
                    && made_of(partition, "-")
                    && is_region(region)
                    && account.parse::<u64>().is_ok()
                    && matches!(resource.split_once('/'), Some(("key" | "alias", name)) if made_of(name, "/_-")) =>
            {
                Ok(Self { text, region })
            }
            _ => Err(Error::Invalid(
                "not a KMS ARN; expected arn:aws:kms:REGION:ACCOUNT:key/ID or …:alias/NAME".into(),
            )),
        }
    }
}

/// One `Decrypt` call. The caller has checked that the project may use the key, role and profile.
#[derive(Debug)]
pub struct KmsRequest<'a> {
    /// The key, which also gives the region.
    pub arn: KmsArn<'a>,
    /// A role to assume after the project's.
    pub role: Option<&'a str>,
    /// An existing profile to start from.
    pub profile: Option<&'a str>,
    /// The encryption context.
    pub context: &'a BTreeMap<String, String>,
    /// The ciphertext.
    pub blob: Vec<u8>,
}

impl Aws {
    /// Makes one attempt, so that the caller can try a file's other keys before it waits.
    pub async fn kms_decrypt(
        &self,
        scope: &Scope,
        request: &KmsRequest<'_>,
    ) -> Result<Zeroizing<Vec<u8>>, Error> {
        let mut principal = Principal::of(scope, request.arn.region)?;
        principal.profile = request.profile.map(str::to_owned);
        principal.roles.extend(request.role.map(str::to_owned));
        principal.roles.dedup();
        let reply = Self::with_renewal(|| async {
            let identity = self.identity(scope, &principal).await?;
            let context = Some(request.context).filter(|context| !context.is_empty());
            let kms = client!(aws_sdk_kms, self, "KMS", principal.region, Some(&identity));
            let reply = kms
                .decrypt()
                .key_id(request.arn.text)
                .ciphertext_blob(Blob::new(request.blob.clone()))
                .set_encryption_context(
                    context.map(|context| context.clone().into_iter().collect()),
                )
                .send()
                .await;
            self.outcome("kms:Decrypt", &principal, &identity, reply)
                .await
        });
        let plaintext = reply.await?.plaintext.map(Blob::into_inner);
        Ok(Zeroizing::new(plaintext.unwrap_or_default()))
    }
}

#[cfg(test)]
mod tests {
    use super::KmsArn;

    #[test]
    fn the_region_comes_from_the_arn_in_any_partition() {
        for (arn, region) in [
            (
                "arn:aws:kms:eu-west-1:111122223333:key/mrk-12ab",
                "eu-west-1",
            ),
            (
                "arn:aws-cn:kms:cn-north-1:111122223333:alias/team/app_1",
                "cn-north-1",
            ),
            (
                "arn:aws-us-gov:kms:us-gov-west-1:111122223333:key/1",
                "us-gov-west-1",
            ),
            (
                "arn:aws-eusc:kms:eusc-de-east-1:111122223333:key/1",
                "eusc-de-east-1",
            ),
        ] {
            assert_eq!(KmsArn::parse(arn).unwrap().region, region);
        }
        for arn in [
            "alias/app",
            "arn:aws:kms:example.com/eu-1:111122223333:key/1",
            "arn:aws:kms:eu-west-1:999999999999:alias/x:111122223333:key/1",
            "arn:aws:s3:eu-west-1:111122223333:key/1",
            "arn:aws:kms:eu-west-1:111122223333:key/",
        ] {
            assert!(KmsArn::parse(arn).is_err(), "{arn}");
        }
    }
}
