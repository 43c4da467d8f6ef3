smtp:
  host: smtp.example.com
  password: ""
