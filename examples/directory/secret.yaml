apiVersion: v1
kind: Secret
metadata:
    name: deploy-token
stringData:
    token: ENC[AES256_GCM,data:zZh8mknbxSwWt1C/QY6Fe3Q=,iv:Unb/HogWEcuCvFzcZ7myJqnf2u9aVB6xMbI9fKxW9QY=,tag:hTrIienb672byESkNnm/nw==,type:str]
sops:
    age:
        - enc: |
            -----BEGIN AGE ENCRYPTED FILE-----
            YWdlLWVuY3J5cHRpb24ub3JnL3YxCi0+IFgyNTUxOSBJc3laK3BYdG45ZHRLdVV1
            ajUvSXozdWhvNkl2RmdGZ3YvbkxSb3JsTTFvCmoydzNUeDNZVjRmSzFRSEN1S3Bz
            NnpOWURFY2pudmR5d0drMmQxZ2ZhbnMKLS0tIGRwUU5Pc2Uzei9pQ1cvSkVYcHFw
            WjFJS1I5QkRlU1Y4TmtRMWxEWG1zaXcKuKY6Cw8ZWrlV/ExwfZ5wTcJjK2nQtqjE
            gOcvl1s/rjuDxKmva3cVRC1+svRro7z/Eo8OO2/yQEarip4X8KMg4w==
            -----END AGE ENCRYPTED FILE-----
          recipient: age10w7y8sqqv6ec9jucnrxlatpcygqdngzjtj30hdek2hrfc0k6yens63yvqq
    encrypted_regex: ^(data|stringData)$
    lastmodified: "2026-12-25T16:55:10Z"
    mac: ENC[AES256_GCM,data:oU9Io4lxeoHT9tVNbQNql5KDGcdT1zVvDy+en1rXvH3PoM9+5fkSmZErZAgIOGtpmF6AXQLRd1CJP55ykaieY0YGT9IIF4gQkdDlNWmf2PbiwDrrjItBVK/Gwo3wL7CoMZMSWZs25nbyR0A5XBRjkcm8MvplddGQwihLNGAeONI=,iv:SWtyEt3nPyKPx206fn/nEA0Ywm9iNsVmAGB+vhk4PU4=,tag:6ouXAk1wlNURU1QzuJWPGg==,type:str]
    version: 3.13.1
