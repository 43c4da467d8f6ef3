webPassword: ENC[AES256_GCM,data:t2A9ij8cJjL7wp6lXRXzyCCZjiWq,iv:aVwnczz5xgIFUJQrNDIVDWLkkSG7c9ciLmRRYk5iGW0=,tag:9Yajrt0b938rH7y/AGDi3A==,type:str]
sops:
    age:
        - enc: |
            -----BEGIN AGE ENCRYPTED FILE-----
            YWdlLWVuY3J5cHRpb24ub3JnL3YxCi0+IFgyNTUxOSBQNC94eTUrcitmV1RwbXVH
            bHdBU2tFS1pxZmlCUWdER1RWZ2F0Zmxxb1ZZCmt1UlNISFRVTDJCYzZzL1lMZ3Jm
            LzVEOElkdEtLUjFOSENLbnY2RWM1ZTQKLS0tIEE5YlFVUllJbUM5YXArK2hNTFZH
            ZHE3VjdGUlhnYVpiaUxCV21TNlI1aXcKPDCa5I6wFFrZoSFJr4mrOpIp8ML0EAug
            8NDRercAF1lrXjiDZyDxEa8AEsDEWb96nr7LbjRhc+J8Puy23orlvA==
            -----END AGE ENCRYPTED FILE-----
          recipient: age10w7y8sqqv6ec9jucnrxlatpcygqdngzjtj30hdek2hrfc0k6yens63yvqq
    lastmodified: "2026-12-25T12:02:35Z"
    mac: ENC[AES256_GCM,data:/BplepQQBFVNuN/OMEkFZ1G7wYDQ3KvaJSCHYHWzWogiXIYAV9qmtnQndl4VcgSPGWnHCRB0o7m2+ptC/qTyweH3h/T4nOmYZ0IQXTOcO9EiqtzUikYlCZ6zGzc2Xq4vFn9WTAhRQ+jvN6keqM/O0ByB8rv9sUCVIyekdWlOe9w=,iv:75/hQoGEkvvsi52hzx2Y0qZHAKV6+jMTTgupel06Jqk=,tag:VV82Je1T6Vk/A+40jrZ0VQ==,type:str]
    unencrypted_suffix: _unencrypted
    version: 3.13.1
