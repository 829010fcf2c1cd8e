//! The image and the disks of a spec.

use serde_json::{Value, json};

use super::{merge, name};
use crate::{
    CloudError,
    azure::{
        companions::{OS_DISK, disk_name},
        resource::Group,
    },
    fields::Fields,
};

const CACHING: [(&str, &str); 3] = [("None", "None"), ("ReadOnly", "ReadOnly"), ("ReadWrite", "ReadWrite")];
const POLICIES: [(&str, &str); 2] = [("Delete", "Delete"), ("Detach", "Detach")];
const MAX_GB: u64 = 32767;

pub(super) struct Storage<'a> {
    pub is_windows: bool,
    pub has_ultra_disk: bool,
    /// What a paid image is bought under, or null.
    pub plan: Value,
    image: Image<'a>,
    os_disk: Value,
    /// Each with the suffix of its name.
    data_disks: Vec<(&'a str, Value)>,
}

enum Image<'a> {
    Marketplace(Value),
    Id(&'a str),
}

impl<'a> Storage<'a> {
    pub(super) fn read(spec: &mut Fields<'a>) -> Result<Self, CloudError> {
        let (image, plan) = image(spec.object("image")?)?;
        let mut disk = spec.object("osDisk")?;
        let is_windows = disk.choice("osType", &[("Linux", false), ("Windows", true)])?.unwrap_or(false);
        let mut settings = disk.object("diskSettings")?;
        let ephemeral = settings.choice("ephemeralStorageLocation", &[("Local", "Local")])?;
        settings.finish()?;
        let os_disk = json!({
            "osType": if is_windows { "Windows" } else { "Linux" },
            "createOption": "FromImage",
            "deleteOption": "Delete",
            "diskSizeGB": size(&mut disk)?,
            // Azure allows an ephemeral disk no other caching.
            "caching": disk.choice("cachingType", &CACHING)?.or(ephemeral.map(|_| "ReadOnly")),
            "diffDiskSettings": { "option": ephemeral },
            "managedDisk": managed(disk.object("managedDisk")?)?,
        });
        disk.finish()?;

        let mut data_disks: Vec<(&str, Value)> = Vec::new();
        for disk in spec.objects("dataDisks")? {
            let (suffix, disk) = data_disk(disk)?;
            let clashes = |(other, held): &(&str, Value)| {
                other.eq_ignore_ascii_case(suffix) || held.get("lun") == disk.get("lun")
            };
            if suffix.eq_ignore_ascii_case(OS_DISK) || data_disks.iter().any(clashes) {
                return Err(
                    spec.invalid("dataDisks", "has a nameSuffix or a lun twice; give each disk its own")
                );
            }
            data_disks.push((suffix, disk));
        }
        let is_ultra = |(_, disk): &(&str, Value)| {
            disk.pointer("/managedDisk/storageAccountType").is_some_and(|kind| kind == "UltraSSD_LRS")
        };
        Ok(Self {
            is_windows,
            has_ultra_disk: data_disks.iter().any(is_ultra),
            plan,
            image,
            os_disk,
            data_disks,
        })
    }

    pub(super) fn profile(&self, group: &Group, machine: &str) -> Value {
        let named = |suffix: &str, disk: &Value| {
            let mut disk = disk.clone();
            merge(&mut disk, json!({ "name": disk_name(machine, suffix) }));
            disk
        };
        let starts = |id: &str, start: &str| id.to_ascii_lowercase().starts_with(start);
        let image = match &self.image {
            Image::Marketplace(reference) => reference.clone(),
            Image::Id(id) if starts(id, "/subscriptions/") => json!({ "id": id }),
            Image::Id(id) if starts(id, "/communitygalleries/") => json!({ "communityGalleryImageId": id }),
            Image::Id(id) if starts(id, "/sharedgalleries/") => json!({ "sharedGalleryImageId": id }),
            Image::Id(id) => json!({ "id": format!("/subscriptions/{}{id}", group.subscription) }),
        };
        let data_disks: Vec<Value> =
            self.data_disks.iter().map(|(suffix, disk)| named(suffix, disk)).collect();
        json!({ "imageReference": image, "osDisk": named(OS_DISK, &self.os_disk), "dataDisks": data_disks })
    }
}

fn image(mut image: Fields<'_>) -> Result<(Image<'_>, Value), CloudError> {
    let kinds = [("ID", false), ("MarketplaceNoPlan", false), ("MarketplaceWithPlan", true)];
    let has_plan = image.choice("type", &kinds)?.unwrap_or(false);
    let (publisher, offer, sku) = (image.text("publisher")?, image.text("offer")?, image.text("sku")?);
    let (version, named) = (image.text("version")?, publisher.and(offer).and(sku).is_some());
    let chosen = match image.text("resourceID")? {
        Some(id) if !id.starts_with('/') => {
            return Err(
                image.invalid("resourceID", "is not like /resourceGroups/GROUP/providers/…; correct it")
            );
        }
        Some(id) if named || !has_plan => Image::Id(id),
        None if named => Image::Marketplace(
            json!({ "publisher": publisher, "offer": offer, "sku": sku, "version": version.unwrap_or("latest") }),
        ),
        _ => {
            return Err(
                image.invalid("", "is incomplete; give its publisher, offer and sku, or its resourceID")
            );
        }
    };
    let plan = has_plan.then(|| json!({ "publisher": publisher, "product": offer, "name": sku }));
    image.finish().map(|()| (chosen, plan.unwrap_or_default()))
}

fn data_disk(mut disk: Fields<'_>) -> Result<(&str, Value), CloudError> {
    let suffix =
        name(&mut disk, "nameSuffix")?.ok_or_else(|| disk.invalid("nameSuffix", "is missing; add it"))?;
    let gigabytes = size(&mut disk)?.ok_or_else(|| disk.invalid("diskSizeGB", "is missing; add it"))?;
    // Whether data outlives its VM is not for a default to decide.
    let policy = disk.choice("deletionPolicy", &POLICIES)?;
    let policy = policy.ok_or_else(|| disk.invalid("deletionPolicy", "is missing; use Delete or Detach"))?;
    let lun = disk.number("lun")?.unwrap_or(0);
    if lun > 63 {
        return Err(disk.invalid("lun", "is over 63; use one from 0 to 63"));
    }
    let body = json!({
        "lun": lun,
        "createOption": "Empty",
        "deleteOption": policy,
        "diskSizeGB": gigabytes,
        "caching": disk.choice("cachingType", &CACHING)?,
        "managedDisk": managed(disk.object("managedDisk")?)?,
    });
    disk.finish().map(|()| (suffix, body))
}

fn size(disk: &mut Fields<'_>) -> Result<Option<u64>, CloudError> {
    match disk.number("diskSizeGB")? {
        Some(size) if size > MAX_GB => {
            Err(disk.invalid("diskSizeGB", &format!("is over {MAX_GB}; make it smaller")))
        }
        size => Ok(size),
    }
}

fn managed(mut disk: Fields<'_>) -> Result<Value, CloudError> {
    let mut security = disk.object("securityProfile")?;
    let kinds = ["VMGuestStateOnly", "DiskWithVMGuestState", "NonPersistedTPM"].map(|kind| (kind, kind));
    let body = json!({
        "storageAccountType": disk.text("storageAccountType")?,
        "diskEncryptionSet": encryption_set(&mut disk)?,
        "securityProfile": {
            "securityEncryptionType": security.choice("securityEncryptionType", &kinds)?,
            "diskEncryptionSet": encryption_set(&mut security)?,
        },
    });
    security.finish().and_then(|()| disk.finish()).map(|()| body)
}

fn encryption_set(parent: &mut Fields<'_>) -> Result<Value, CloudError> {
    let mut set = parent.object("diskEncryptionSet")?;
    let id = set.text("id")?;
    set.finish().map(|()| json!({ "id": id }))
}
