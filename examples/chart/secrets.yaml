smtp:
    password: ENC[AES256_GCM,data:6KMhhpe5ovDBPY6zkAQYo8XN,iv:uPiWPPOooFFY+Tl52v3jce7gGXxmYYnESh3lbDGjKGA=,tag:rG0OC69yexNr14QVReeM/w==,type:str]
sops:
    age:
        - enc: |
            -----BEGIN AGE ENCRYPTED FILE-----
            YWdlLWVuY3J5cHRpb24ub3JnL3YxCi0+IFgyNTUxOSAxTk5TeXBCZjJCdThiRC9v
            MGlvNTFTc0E0akpKczdzU0JpeHBHTmJ5aXdRCmxmRHVXTlVTSEZTWlR1U2FPSUEv
            ampqNkRIb0F5enhLTGtLaEZHaW1pL0EKLS0tIGYwMDZ3ZkR5UHBYems0Q0hpUUQ0
            aTlDMXR0VjJENWNFZUtHOUNTdE91OTQKJHV8LTdL2gVgjzDnrqkxEifI7Um+5QVY
            zQFMWeI66vfwTHs4dJPG/4UsxQk0BjK1Pjt9H5jNOvu+3oWfQxsCCQ==
            -----END AGE ENCRYPTED FILE-----
          recipient: age10w7y8sqqv6ec9jucnrxlatpcygqdngzjtj30hdek2hrfc0k6yens63yvqq
    lastmodified: "2026-12-25T12:02:36Z"
    mac: ENC[AES256_GCM,data:MUFQQxU92DZXLiVLnUM8y82EUMoKKooiREl+IgQ98YxWzKOlOfw6DYy0zVXrkASGE9nvMrZHoV55TRsLXSkMFEqwnkzhfooCuP67tWEaFpTS04MiWyui+5eR/9mMMht9YtZc5jlcQZ49B7xq3++euYVHZ5Ny0nBqWqBsEgTpdb0=,iv:SV3tkWsyc4Vh2AAIV437JRfcOJp1BVgka9aaAGmOg3U=,tag:G0l7spIeA9E9eMjUO9YDyw==,type:str]
    unencrypted_suffix: _unencrypted
    version: 3.13.1
