#ENC[AES256_GCM,data:XoTAwhU=,iv:5d/SBkGf4m0j6hnebJmUG+OxMNEwoOedBgO8sTAlMQQ=,tag:fyqlZD25CrblfQdfZgWMrw==,type:comment]
password: ENC[AES256_GCM,data:pU5fCQ==,iv:bU6FtS2bhP63CRP2IOOWKKJi5jTGAUV98QKkPclTlVk=,tag:s7i9ynEwCCcraFbMA1Pc9g==,type:str]
list:
    - ENC[AES256_GCM,data:ag==,iv:6SWex1gXXgTSqh9uD/UUpjD4425E7eSvYIn7vcFOcg0=,tag:lAfnd+/UwHbJwUm2aY+Vog==,type:int]
    - ENC[AES256_GCM,data:29mM,iv:jcv01a6h/nJPdAMCXyZFzhZFV5gqRUQ5XgSGatovsyo=,tag:ziwcm8ob3spOCZNn3hvuVA==,type:float]
    - ENC[AES256_GCM,data:gop4Vg==,iv:Xs/9fkF3Bl6H5iIcCrXVeO+78CFwseK5//zr7jnM308=,tag:2CsFpjGE5j39Cfl/yXMW/Q==,type:bool]
    - null
    - k: ""
when: ENC[AES256_GCM,data:P+AQdP9AmBKE2Q3u/Hi/wrxZpk0=,iv:CdpkOOD6/EmpEuA5Wu5EaHpO49tceqgWYevzxf/6wK0=,tag:6F+u8uR+oy3Z8ApnK1I1Uw==,type:time]
plain_unencrypted:
    # side
    x: "y"
sops:
    age:
        - enc: |
            -----BEGIN AGE ENCRYPTED FILE-----
            YWdlLWVuY3J5cHRpb24ub3JnL3YxCi0+IFgyNTUxOSBtS0QyQWJLTyt5MnQ4ZHhr
            MlRycjJQRGdjbk44TU4vK1duc2oyTFVXMzFFClhrbHFjdXFDaElCZkpsVnUrZGQz
            R05jMVF0N1V2cjhZTzR1K1U4bVpEWk0KLS0tIGxCYlkvV2REajlya2NjNnJORUdt
            ZmhvZU5vZUVZaHRsSzJDU21UMXplZFUKXSFZjmSovQelobjTQE+48SnvAiY95rmN
            /poLQqeFZbpnKLq3Yty71+CdoJ12RZw/Dk9YlNKA4KkOKKTNM4ad0A==
            -----END AGE ENCRYPTED FILE-----
          recipient: age1udsl7ayrpmtyk9j0rz93q267rpjclsn3n9vwy8hjedsthdafjslqg3d5zc
    lastmodified: "2026-12-25T11:46:48Z"
    mac: ENC[AES256_GCM,data:AgLeJ+GVnBlT5VNIZ/sMDEczE6mqvUI2LakvgIBBPWv/Mv8y6IoNC/6ul100B0zVmOw2uBrwuoS6ivkqf4Y/4B3BqdTBA6wgvuAfFsasMHPd5UGFk+0MD7x07NKeOXd6RbN3mqrmlIFkm+fFcHvm4cqJT09Q7FbCAf4FCeM7B74=,iv:iWltHTuYtMiZc4jVgXrizyd3HvGMvqn0dLtluD2HOhk=,tag:8lVlfPRXFEXqiN/d69wtLA==,type:str]
    unencrypted_suffix: _unencrypted
    version: 3.13.1
---
block: ENC[AES256_GCM,data:pudLtdV7Ae63eQ==,iv:uA0KeLm+TFw42W1Ah0FKciwCfVTbqtdtnJ6/l9KTzXI=,tag:HOqgDYB1cHEYNZngrqwWPg==,type:str]
sops:
    age:
        - enc: |
            -----BEGIN AGE ENCRYPTED FILE-----
            YWdlLWVuY3J5cHRpb24ub3JnL3YxCi0+IFgyNTUxOSBtS0QyQWJLTyt5MnQ4ZHhr
            MlRycjJQRGdjbk44TU4vK1duc2oyTFVXMzFFClhrbHFjdXFDaElCZkpsVnUrZGQz
            R05jMVF0N1V2cjhZTzR1K1U4bVpEWk0KLS0tIGxCYlkvV2REajlya2NjNnJORUdt
            ZmhvZU5vZUVZaHRsSzJDU21UMXplZFUKXSFZjmSovQelobjTQE+48SnvAiY95rmN
            /poLQqeFZbpnKLq3Yty71+CdoJ12RZw/Dk9YlNKA4KkOKKTNM4ad0A==
            -----END AGE ENCRYPTED FILE-----
          recipient: age1udsl7ayrpmtyk9j0rz93q267rpjclsn3n9vwy8hjedsthdafjslqg3d5zc
    lastmodified: "2026-12-25T11:46:48Z"
    mac: ENC[AES256_GCM,data:AgLeJ+GVnBlT5VNIZ/sMDEczE6mqvUI2LakvgIBBPWv/Mv8y6IoNC/6ul100B0zVmOw2uBrwuoS6ivkqf4Y/4B3BqdTBA6wgvuAfFsasMHPd5UGFk+0MD7x07NKeOXd6RbN3mqrmlIFkm+fFcHvm4cqJT09Q7FbCAf4FCeM7B74=,iv:iWltHTuYtMiZc4jVgXrizyd3HvGMvqn0dLtluD2HOhk=,tag:8lVlfPRXFEXqiN/d69wtLA==,type:str]
    unencrypted_suffix: _unencrypted
    version: 3.13.1
