password: ENC[AES256_GCM,data:mqZjFczZBdM4lRMlQpSlHhw1Pw==,iv:PbLJndNfInXbpUyNTFrUz4FsC9H1ENJaUg7yMeP4j6g=,tag:MsudtdvoDYCOWiIV62n90g==,type:str]
sops:
    age:
        - enc: |
            -----BEGIN AGE ENCRYPTED FILE-----
            YWdlLWVuY3J5cHRpb24ub3JnL3YxCi0+IFgyNTUxOSBvaVdMcDVzZjVHd0RsRHoz
            MVE5ZTJTaXk0elFWaURXcHV2K0NSQ2RJajJVCmRvMlUxdzVLb2FPVlNOM2NHbG84
            bEVjWGN4VkRNdUxCU2JYdEFKVTVZR0UKLS0tIENwdDc2ZWh2Z1dKRFJjdmcwNU1V
            ZjRNTVJ6R3lFU1pPcWdyQi9MaHc1NkEKLFxYTndmWp46etlj6bW1+lVtOPKANUZr
            2gbK8oMn5osz485a5cYIQWAkDpw9RbvHaiZyGbvP+E6avUnv3EoWFg==
            -----END AGE ENCRYPTED FILE-----
          recipient: age10w7y8sqqv6ec9jucnrxlatpcygqdngzjtj30hdek2hrfc0k6yens63yvqq
    lastmodified: "2026-12-25T12:02:36Z"
    mac: ENC[AES256_GCM,data:BHhPM8tMjgqAQanyTxtGbSUyss5ehPUeYz1X0HAUKKNrcxmTNQX6NwaldG61yo67fZJ+U+e4dENeaf8hVxsaXdcL3pEodF3g77bDHsVPn7HzfGCFSrBI/uTOKoIUqTCJQ4Vr1DZGr1FWj5R8XZ8Afhn79o364ScjLR0TvSuwTKo=,iv:2V7f0NbQ9fhuAFf68BXabvrTPl2R2tSDgzYpgFf6R8I=,tag:pfG9C93p7fzv/ABcdz03BQ==,type:str]
    unencrypted_suffix: _unencrypted
    version: 3.13.1
