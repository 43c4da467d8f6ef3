apiVersion: v1
kind: Secret
metadata:
    name: billing-db
stringData:
    PASSWORD: ENC[AES256_GCM,data:94pwcucvcNqW832WEyL7sruChzKZOg==,iv:ocUIif58Ef9g6qQYSYqxCl7ua8ZNb75pcmkRC10RlYU=,tag:0WcG0tnwEmwCJ/oMI6is2A==,type:str]
sops:
    age:
        - enc: |
            -----BEGIN AGE ENCRYPTED FILE-----
            YWdlLWVuY3J5cHRpb24ub3JnL3YxCi0+IFgyNTUxOSA5U1FBRFRGL25LZFBmdGFY
            TXNxTWtOTzFtRnBBbC9SK3ZrN1dUL1N2bDEwCk8yRCtXQ2lRdldFOFdRQWxvejhv
            U2ttVFY4eGZtUUk4amtIM3R0WVRpVGMKLS0tIEpkRGU0cXJFblVuZzVmbWRlZlVE
            R2I3YXVnNVgxbStGL25QTHY2T2NQN0UKh4xoaEc/0LoooB/GOHe8agzpllGDEvv0
            DbnkIqV4N7I7S+UFhPCXNhh7l+8AOzhjltLWI0MScISPBeHW6+KtWw==
            -----END AGE ENCRYPTED FILE-----
          recipient: age10w7y8sqqv6ec9jucnrxlatpcygqdngzjtj30hdek2hrfc0k6yens63yvqq
    encrypted_regex: ^(data|stringData)$
    lastmodified: "2026-12-25T16:55:10Z"
    mac: ENC[AES256_GCM,data:JZZShRwDpuIGryqQKs07selJJkAeylhxLuQsow+DCObodp0Xn9ac27ki+KRhVzuRc0mxGQNlwk0ncyXwlao5EttW9UIufJRVmR/NwnfSB7icCrAxB9zHNUkKTsq5pIENFZ8h67zQzviKnqGsEYPj/rpkJCknVt6d2JS5D1HMJ+Q=,iv:LW8zPbV1yw0tH5+e4due3GqEyrByfoe4j110B2PrjiE=,tag:V/Sas9h7aiuaVUrrhO4FGw==,type:str]
    version: 3.13.1
