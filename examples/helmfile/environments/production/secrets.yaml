webPassword: ENC[AES256_GCM,data:bHJ12GSfIeXv6udzcgRIhFLtKl1m733Z,iv:UykFMHW3lK5nqcLWaGrvngSel8jqBIrNGEjWKwuLY9E=,tag:vr7OQ0Juhqvaa6zB75skPg==,type:str]
sops:
    age:
        - enc: |
            -----BEGIN AGE ENCRYPTED FILE-----
            YWdlLWVuY3J5cHRpb24ub3JnL3YxCi0+IFgyNTUxOSBuQ0RqWUVGMzBPWGJlVUIy
            T0pseW9qYXZWbDUyTStIM1JORUtvekJDWUZnCmdaeU9hNy94TDlpSlpEeVBRcHps
            NkN5ZFgzT3E2RUNZMWdJUDZmVE8ybHMKLS0tIFpFLzRtbytMSmNZMWlMb2lYMk5z
            aUtCaThDQjdGSFk5Vm5XWmx0LzhmY0EKkJSQiXXreq0Do1GKZhTMw0PdibogmlZx
            eGDkv96YLQolxVajnRH3ZS8kAanWxd9NgEsZVYfAkiXdoIDqmkTIeQ==
            -----END AGE ENCRYPTED FILE-----
          recipient: age10w7y8sqqv6ec9jucnrxlatpcygqdngzjtj30hdek2hrfc0k6yens63yvqq
    lastmodified: "2026-12-25T12:02:35Z"
    mac: ENC[AES256_GCM,data:2ei23DaXuR2PPgUcV33ooFJ8BFAeNAkZzLUoCmEW2Cva9TfI1dcl64cJWMCqgb5jc1cPLajmtCOrps3MKdofFdGkNZKirxwmfR2DmDQPGsKNxCGLgLgDXI6chXWXKmm+s5K6U9r+yIpooQxWvT0l57DwJSUrF9rsZ4Pb7Yb07oY=,iv:jAt8/iFW+tn/FsgNONDNFLOPk0N7TQKxGQRNckir1u8=,tag:JF0HV3o6t5Dk7/AFtKoUmw==,type:str]
    unencrypted_suffix: _unencrypted
    version: 3.13.1
